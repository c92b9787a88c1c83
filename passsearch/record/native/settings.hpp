// What passsearch asks of the recorder. record/settings.py writes it.
#pragma once
#include <cstdint>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

namespace passsearch {

struct Wanted {
  // The module variables that it may use.
  std::vector<std::string> variables;
  // The parameter and offset of each texture object that it reads.
  std::vector<std::pair<size_t, size_t>> textures;
};

struct Settings {
  std::string folder;
  std::string cupti;
  // The kernels to save. Empty: only profile.
  std::unordered_map<std::string, Wanted> kernels;
  std::set<int> ranks;
  unsigned saves_per_kernel = 0;
  uint64_t max_bytes = 0;
  double wait_seconds = 0;
};

const Settings& settings();

}  // namespace passsearch
