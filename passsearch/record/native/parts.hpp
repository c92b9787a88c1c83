// The parts of an arena that a launch can reach. record/parts.py knows them from the kernel's IR.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "allocations.hpp"

namespace passsearch {

// A pointer argument, with the bytes that it can touch; equal if they are not known.
struct Reach {
  std::string slot;
  uint64_t address;
  int64_t first, end;
};

struct Part {
  Allocation memory;
  std::vector<std::string> arguments;
};

// A smaller allocation is saved whole.
inline bool is_arena(const Allocation& allocation) { return allocation.size > 64 << 20; }

// Every pointer that the kernel goes through; nothing if those are not known.
std::optional<std::vector<Reach>> ask_for_reaches(const std::string& question);
// Nothing if it is to be saved whole.
std::optional<std::vector<Part>> parts_of(const Allocation& allocation, const std::vector<Reach>& reaches);

}  // namespace passsearch
