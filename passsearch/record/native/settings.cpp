#include "settings.hpp"

#include <cstdlib>
#include <fstream>

namespace passsearch {
namespace {

int mpi_rank() {
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"})
    if (const char* value = std::getenv(name)) return std::atoi(value);
  return 0;
}

// One setting a line: a word, a space and the value.
Settings* read_settings() {
  auto* read = new Settings;
  const char* folder = std::getenv("PASSSEARCH_RECORDER_FOLDER");
  read->folder = folder ? folder : "";
  std::ifstream file(read->folder + "/settings");
  std::string key, value, kernel;
  while (std::getline(file, key, ' ') && std::getline(file, value)) {
    if (key == "cupti") read->cupti = value;
    if (key == "kernel") read->kernels[kernel = value];
    if (key == "variable") read->kernels[kernel].variables.push_back(value);
    if (key == "texture") read->kernels[kernel].textures.emplace_back(std::stoul(value), std::stoul(value.substr(value.find(' '))));
    if (key == "rank") read->ranks.insert(std::stoi(value));
    if (key == "saves") read->saves_per_kernel = std::stoul(value);
    if (key == "bytes") read->max_bytes = std::stoull(value);
    if (key == "wait-ms") read->wait_seconds = std::stoull(value) / 1000.0;
  }
  if (!read->ranks.empty() && !read->ranks.count(mpi_rank())) read->kernels.clear();
  return read;
}

}  // namespace

// Like all of the recorder's state, this is never destroyed: CUDA calls back during exit.
const Settings& settings() {
  static const Settings* read = read_settings();
  return *read;
}

}  // namespace passsearch
