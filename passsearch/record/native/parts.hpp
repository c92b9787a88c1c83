// The parts of an arena that a launch can reach. record/parts.py knows them from the kernel's IR.
#pragma once
#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include "allocations.hpp"

namespace passsearch {

// A pointer, with the bytes that it can touch; equal if they are not known. Only an argument has a slot.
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

// What record/parts.py says after its verdict; a stream that fails if it does not know.
std::ifstream ask(const char* kind, const std::string& question);
// Every pointer that the kernel goes through; nothing if those are not known.
std::optional<std::vector<Reach>> ask_for_reaches(const std::string& question);
// Whether every pointer into it has an extent.
bool is_bounded(const Allocation& allocation, const std::vector<Reach>& reaches);
// Nothing if it is to be saved whole.
std::optional<std::vector<Part>> parts_of(const Allocation& allocation, const std::vector<Reach>& reaches);

}  // namespace passsearch
