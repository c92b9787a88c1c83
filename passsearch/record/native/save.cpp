#include "save.hpp"

#include <mutex>

#include "caches.hpp"
#include "modules.hpp"
#include "textures.hpp"

namespace passsearch {
namespace {

void find_variables(Save& save) {
  CUmodule module = nullptr;
  if (!save.library) require(DRIVER(cuFuncGetModule)(&module, save.launch.function), "finding the kernel's module");
  for (const std::string& name : settings().kernels.at(save.symbol).variables) {
    CUdeviceptr address;
    size_t size;
    const bool is_found = module ? !DRIVER(cuModuleGetGlobal)(&address, &size, module, name.c_str())
                                 : !DRIVER(cuLibraryGetGlobal)(&address, &size, save.library, name.c_str()) ||
                                       !DRIVER(cuLibraryGetManaged)(&address, &size, save.library, name.c_str());
    if (is_found) save.snapshot.add_variable(name, address, size);
  }
}

void describe_gpu() {
  CUdevice device;
  char name[256] = {};
  int major = 0, minor = 0;
  require(DRIVER(cuCtxGetDevice)(&device), "finding the GPU");
  DRIVER(cuDeviceGetName)(name, sizeof name - 1, device);
  DRIVER(cuDeviceGetAttribute)(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  DRIVER(cuDeviceGetAttribute)(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  write_event("gpu", json_object({{"name", quoted(name)}, {"capability", std::to_string(10 * major + minor)}}));
}

std::string launch_json(const Save& save, const CachePreference& cache = {}) {
  const Launch& launch = save.launch;
  const Attributes& attributes = launch.attributes;
  const Dim3 cluster{attributes.cluster[0], attributes.cluster[1], attributes.cluster[2]};
  std::vector<std::string> arguments;
  for (const std::string& bytes : save.arguments) arguments.push_back(quoted(hexadecimal(bytes)));
  return json_object({{"grid", json_list(launch.grid)},
                      {"block", json_list(launch.block)},
                      {"shared_bytes", std::to_string(launch.shared_bytes)},
                      {"cluster", cluster[0] ? json_list(cluster) : "null"},
                      {"cooperative", attributes.is_cooperative ? "true" : "false"},
                      {"extended", attributes.is_unknown ? "true" : "false"},
                      {"programmatic", attributes.is_programmatic ? "true" : "false"},
                      {"cache_config", std::to_string(int(cache.config))},
                      {"carveout", std::to_string(cache.carveout)},
                      {"in_graph", launch.in_graph ? "true" : "false"},
                      {"arguments", json_list(arguments)}});
}

void save_memory(Save& save) {
  static auto* has_described_gpu = new std::once_flag;
  std::call_once(*has_described_gpu, describe_gpu);
  find_variables(save);
  for (const auto& [parameter, offset] : settings().kernels.at(save.symbol).textures) {
    const Texture texture = save_texture(save.arguments, parameter, offset);
    if (!texture.json.empty()) save.textures.push_back(texture.json);
    if (texture.memory) save.snapshot.add_texture_memory(*texture.memory);
  }
  const ProbedLaunch launch{save.launch.grid, save.launch.block, save.launch.shared_bytes, save.arguments, {}};
  save.snapshot.save_before(launch, json_object({{"symbol", quoted(save.symbol)}, {"launch", launch_json(save)}}));
}

void write_launch(const Save& save) {
  std::vector<std::string> cubins;
  for (const std::string& blob : cubins_with(save.symbol)) cubins.push_back(quoted(blob));
  write_event("launch", json_object({{"symbol", quoted(save.symbol)},
                                     {"ordinal", std::to_string(save.ordinal)},
                                     {"cubins", json_list(cubins)},
                                     {"fatbin_checksum", fatbin_checksum(save.library)},
                                     {"launch", launch_json(save, cache_preference(save.launch.function, save.library))},
                                     {"textures", json_list(save.textures)},
                                     {"buffers", save.snapshot.json()}}));
}

}  // namespace

void read_arguments(Save& save) {
  const auto kernel = reinterpret_cast<CUkernel>(save.launch.function);
  if (DRIVER(cuKernelGetLibrary)(&save.library, kernel)) save.library = nullptr;
  size_t offset, size;
  for (size_t index = 0;; ++index) {
    const CUresult status = save.library ? DRIVER(cuKernelGetParamInfo)(kernel, index, &offset, &size)
                                         : DRIVER(cuFuncGetParamInfo)(save.launch.function, index, &offset, &size);
    if (status != CUDA_SUCCESS) return;
    if (!save.launch.arguments) throw Skip("its arguments were passed as one buffer");
    save.arguments.emplace_back(static_cast<const char*>(save.launch.arguments[index]), size);
  }
}

void begin_save(Save& save, CUcontext context) {
  wait_for_idle(context);
  read_arguments(save);
  save_memory(save);
}

void finish_save(Save& save, CUcontext context) {
  wait_for_idle(context);
  save.snapshot.save_after();
  write_launch(save);
}

void save_node(Save& save, CUcontext context) {
  wait_for_idle(context);
  save_memory(save);
  write_launch(save);
}

}  // namespace passsearch
