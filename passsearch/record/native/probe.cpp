#include "probe.hpp"

#include <algorithm>
#include <iterator>
#include <memory>

namespace passsearch {
namespace {

struct Variable {
  CUdeviceptr address = 0;
  size_t size = 0;
};

// Empty if the probe does not use it.
Variable variable_of(CUmodule module, const std::string& name) {
  Variable found;
  return DRIVER(cuModuleGetGlobal)(&found.address, &found.size, module, name.c_str()) ? Variable{} : found;
}

// A count, and then the ends of all that the probe may read.
std::vector<uint64_t> range_table(std::vector<Allocation> readable, const ProbedLaunch& launch) {
  for (const auto& [name, variable] : launch.variables) readable.push_back(variable);
  std::sort(readable.begin(), readable.end(), [](const Allocation& a, const Allocation& b) { return a.address < b.address; });
  std::vector<uint64_t> table{readable.size()};
  for (const Allocation& memory : readable) table.insert(table.end(), {memory.address, memory.address + memory.size});
  return table;
}

// Fills in the words of the spans, as record/probe.ll lays them out. The application's context outlives any failure here.
bool run(const std::string& ptx, ProbedLaunch& launch, const std::vector<uint64_t>& table, std::vector<uint64_t>& words) {
  CUmodule module;
  if (DRIVER(cuModuleLoadData)(&module, ptx.c_str())) return false;
  const std::shared_ptr<void> unload(nullptr, [=](void*) { DRIVER(cuModuleUnload)(module); });
  CUstream stream;
  if (DRIVER(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING)) return false;
  const std::shared_ptr<void> destroy(nullptr, [=](void*) { DRIVER(cuStreamDestroy)(stream); });
  const auto copies = [=](Variable to, Variable from) {
    return from.size <= to.size && !DRIVER(cuMemcpyAsync)(to.address, from.address, from.size, stream) && !DRIVER(cuStreamSynchronize)(stream);
  };
  for (const auto& [name, variable] : launch.variables)
    if (const Variable own = variable_of(module, name); own.address && !copies(own, {variable.address, variable.size})) return false;
  const std::string name(kProbeKernel);
  if (!copies(variable_of(module, name + "_ranges"), {CUdeviceptr(table.data()), 8 * table.size()})) return false;
  std::vector<void*> arguments;
  for (std::string& bytes : launch.arguments) arguments.push_back(bytes.data());
  const Dim3 &grid = launch.grid, &block = launch.block;
  CUfunction kernel;
  return !DRIVER(cuModuleGetFunction)(&kernel, module, name.c_str()) &&
         !DRIVER(cuFuncSetAttribute)(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, launch.shared_bytes) &&
         !DRIVER(cuLaunchKernel)(kernel, grid[0], grid[1], grid[2], block[0], block[1], block[2], launch.shared_bytes, stream, arguments.data(), nullptr) &&
         copies({CUdeviceptr(words.data()), 8 * words.size()}, variable_of(module, name + "_spans"));
}

}  // namespace

std::optional<std::vector<Reach>> probe_reaches(const std::string& question, ProbedLaunch launch, const std::vector<Allocation>& live) {
  std::ifstream answer = ask("questions/probe", question);
  size_t count;
  if (!(answer >> count)) return std::nullopt;
  std::vector<Reach> rows(count);
  for (Reach& row : rows) {
    std::string parameter, offset;
    answer >> parameter >> offset >> row.address;
    if (parameter != "-") row.slot = json_list(std::vector{parameter, offset});
  }
  std::vector<uint64_t> words(1 + 2 * count);
  if (!run({std::istreambuf_iterator<char>(answer), {}}, launch, range_table(live, launch), words) || words[0]) return std::nullopt;
  std::vector<Reach> reaches;
  for (size_t index = 0; index < count; ++index) {
    for (const Allocation& arena : live) {
      const uint64_t first = std::max(~words[1 + 2 * index], arena.address), end = std::min(words[2 + 2 * index], arena.address + arena.size);
      const uint64_t origin = rows[index].slot.empty() ? first : rows[index].address;
      if (is_arena(arena) && first < end) reaches.push_back({rows[index].slot, origin, int64_t(first - origin), int64_t(end - origin)});
    }
  }
  return reaches;
}

}  // namespace passsearch
