#include "variation.hpp"

#include <functional>
#include <map>
#include <mutex>

namespace passsearch {
namespace {

struct Bits {
  Dim3 grid;
  std::vector<std::string> arguments;

  template <class Operation>
  void join(const Launch& launch, Operation operation) {
    for (size_t axis = 0; axis < grid.size(); ++axis) grid[axis] = operation(grid[axis], launch.grid[axis]);
    for (size_t index = 0; index < arguments.size(); ++index) {
      const char* given = static_cast<const char*>(launch.arguments[index]);
      for (char& byte : arguments[index]) byte = operation(byte, *given++);
    }
  }

  std::string json() const {
    std::vector<std::string> texts;
    for (const std::string& bytes : arguments) texts.push_back(quoted(hexadecimal(bytes)));
    return json_object({{"grid", json_list(grid)}, {"arguments", json_list(texts)}});
  }
};

struct Variation {
  std::string symbol;
  Bits always{{~0u, ~0u, ~0u}, {}}, ever{};
};

struct Variations {
  std::mutex mutex;
  std::map<std::pair<CUfunction, Dim3>, Variation> by_block;
};

Variations& variations() {
  static Variations* kept = new Variations;
  return *kept;
}

}  // namespace

void note_variation(const char* symbol, const Launch& launch, const std::vector<size_t>& argument_sizes) {
  // A node's arguments are gone by the time that its graph runs.
  if (argument_sizes.empty() || !launch.arguments || launch.in_graph) return;
  const std::lock_guard lock(variations().mutex);
  Variation& variation = variations().by_block[{launch.function, launch.block}];
  if (variation.symbol.empty()) {
    variation.symbol = symbol;
    for (const size_t size : argument_sizes) {
      variation.always.arguments.emplace_back(size, '\xff');
      variation.ever.arguments.emplace_back(size, '\0');
    }
  }
  variation.always.join(launch, std::bit_and<>());
  variation.ever.join(launch, std::bit_or<>());
}

std::string variations_json() {
  const std::lock_guard lock(variations().mutex);
  std::vector<std::string> rows;
  for (const auto& [key, variation] : variations().by_block)
    rows.push_back(json_object(
        {{"symbol", quoted(variation.symbol)}, {"block", json_list(key.second)}, {"always", variation.always.json()}, {"ever", variation.ever.json()}}));
  return json_list(rows);
}

}  // namespace passsearch
