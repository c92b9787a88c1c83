// Finds the bytes that a launch reaches by running a copy of its kernel that changes none. record/probe.py makes it.
#pragma once
#include <map>

#include "output.hpp"
#include "parts.hpp"

namespace passsearch {

constexpr std::string_view kProbeKernel = "passsearch_probe";

struct ProbedLaunch {
  Dim3 grid, block;
  unsigned shared_bytes;
  std::vector<std::string> arguments;
  std::map<std::string, Allocation> variables;
};

// A reach for each span in each arena; nothing if the kernel has no probe, or that does not run to its end.
std::optional<std::vector<Reach>> probe_reaches(const std::string& question, ProbedLaunch launch, const std::vector<Allocation>& live);

}  // namespace passsearch
