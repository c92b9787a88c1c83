#include "parts.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include "output.hpp"

namespace passsearch {
namespace {

// For LLVM to read a large unit.
constexpr std::chrono::seconds kPatience(180);
constexpr uint64_t kAlignment = 16;

}  // namespace

std::ifstream ask(const char* kind, const std::string& question) {
  static std::atomic<bool> is_unheard;
  std::ifstream answer;
  if (is_unheard) {
    answer.setstate(std::ios::failbit);
    return answer;
  }
  const std::string path = write_event(kind, question) + ".answer";
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  for (answer.open(path); !answer.is_open() && !is_unheard; answer.open(path)) {
    is_unheard = std::chrono::steady_clock::now() > deadline;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  if (std::string verdict; answer >> verdict && verdict != "known") answer.setstate(std::ios::failbit);
  return answer;
}

std::optional<std::vector<Reach>> ask_for_reaches(const std::string& question) {
  std::ifstream answer = ask("questions/reach", question);
  if (!answer) return std::nullopt;
  std::string parameter, offset;
  std::vector<Reach> reaches;
  for (Reach reach; answer >> parameter >> offset >> reach.address >> reach.first >> reach.end; reaches.push_back(reach))
    reach.slot = json_list(std::vector{parameter, offset});
  return reaches;
}

bool is_bounded(const Allocation& allocation, const std::vector<Reach>& reaches) {
  const auto is_open = [&](const Reach& reach) { return reach.first == reach.end && reach.address - allocation.address <= allocation.size; };
  return std::none_of(reaches.begin(), reaches.end(), is_open);
}

std::optional<std::vector<Part>> parts_of(const Allocation& allocation, const std::vector<Reach>& reaches) {
  if (!is_arena(allocation) || !is_bounded(allocation, reaches)) return std::nullopt;
  std::vector<Part> found, merged;
  for (const Reach& reach : reaches) {
    // An extent may be wider than its array, and lap over into a neighbour.
    if (!allocation.holds(reach.address + reach.first) && !allocation.holds(reach.address + std::max<int64_t>(reach.first, 0))) continue;
    const int64_t start = reach.address - allocation.address, size = allocation.size;
    const uint64_t low = std::clamp<int64_t>(start + reach.first, 0, size), high = std::clamp<int64_t>(start + reach.end, 0, size);
    const uint64_t first = low / kAlignment * kAlignment, end = std::min((high + kAlignment - 1) / kAlignment * kAlignment, allocation.size);
    if (reach.address && low < high) found.push_back({{allocation.address + first, end - first, allocation.kind}, {reach.slot}});
  }
  std::sort(found.begin(), found.end(), [](const Part& a, const Part& b) { return a.memory.address < b.memory.address; });
  for (const Part& part : found) {
    if (merged.empty() || !merged.back().memory.holds(part.memory.address)) merged.push_back({part.memory, {}});
    Allocation& memory = merged.back().memory;
    memory.size = std::max(memory.size, part.memory.address + part.memory.size - memory.address);
    if (!part.arguments[0].empty()) merged.back().arguments.push_back(part.arguments[0]);
  }
  uint64_t bytes = 0;
  for (const Part& part : merged) bytes += part.memory.size;
  // An array that the launch mostly covers is no arena.
  if (2 * bytes > allocation.size && allocation.size <= settings().max_bytes) return std::nullopt;
  return merged;
}

}  // namespace passsearch
