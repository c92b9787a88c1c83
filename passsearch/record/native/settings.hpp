// What passsearch asks of the recorder. record/settings.py writes it.
#pragma once
#include <cstdint>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

namespace passsearch {

struct Settings {
  std::string folder;
  std::string cupti;
  // The kernels to save, each with the module variables that it may use. Empty: only profile.
  std::unordered_map<std::string, std::vector<std::string>> kernels;
  std::set<int> ranks;
  unsigned saves_per_kernel = 0;
  uint64_t max_bytes = 0;
  double wait_seconds = 0;
};

const Settings& settings();

}  // namespace passsearch
