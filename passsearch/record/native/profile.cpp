#include "profile.hpp"

#include <unistd.h>

#include <cstdlib>
#include <map>
#include <mutex>
#include <tuple>

#include "cuda_api.hpp"
#include "output.hpp"

namespace passsearch {
namespace {

constexpr size_t kBufferBytes = 1 << 20;

struct Totals {
  Dim3 grid;
  uint64_t launches = 0, nanoseconds = 0;
};

struct Profile {
  std::mutex mutex;
  std::map<std::tuple<std::string, Dim3, int>, Totals> rows;
  const pid_t process = getpid();
};

Profile& profile() {
  static Profile* kept = new Profile;
  return *kept;
}

void CUPTIAPI lend_buffer(uint8_t** buffer, size_t* size, size_t* max_records) {
  *buffer = static_cast<uint8_t*>(std::aligned_alloc(8, kBufferBytes));
  *size = *buffer ? kBufferBytes : 0;
  *max_records = 0;
}

void CUPTIAPI read_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t filled) {
  const std::lock_guard lock(profile().mutex);
  CUpti_Activity* record = nullptr;
  while (CUPTI(cuptiActivityGetNextRecord)(buffer, filled, &record) == CUPTI_SUCCESS) {
    if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) continue;
    // Later versions of this record only add fields.
    const auto& kernel = *reinterpret_cast<CUpti_ActivityKernel9*>(record);
    const Dim3 grid{unsigned(kernel.gridX), unsigned(kernel.gridY), unsigned(kernel.gridZ)};
    const Dim3 block{unsigned(kernel.blockX), unsigned(kernel.blockY), unsigned(kernel.blockZ)};
    Totals& totals = profile().rows[{kernel.name ? kernel.name : "", block, size_class(grid)}];
    totals.grid = grid;
    totals.launches += 1;
    totals.nanoseconds += kernel.end > kernel.start ? kernel.end - kernel.start : 0;
  }
  std::free(buffer);
}

void write_profile() {
  // A forked child shares our memory, but not CUPTI's threads.
  if (getpid() != profile().process) return;
  try {
    CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    const std::lock_guard lock(profile().mutex);
    std::vector<std::string> rows;
    for (const auto& [key, totals] : profile().rows)
      rows.push_back(json_object({{"symbol", quoted(std::get<0>(key))},
                                  {"grid", json_list(totals.grid)},
                                  {"block", json_list(std::get<1>(key))},
                                  {"launches", std::to_string(totals.launches)},
                                  {"nanoseconds", std::to_string(totals.nanoseconds)}}));
    write_event("profile", json_object({{"rows", json_list(rows)}}));
  } catch (const std::exception& error) {
    write_skip("", error.what());
  }
}

}  // namespace

void start_profile() {
  profile();
  if (CUPTI(cuptiActivityRegisterCallbacks)(lend_buffer, read_buffer) != CUPTI_SUCCESS ||
      CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) != CUPTI_SUCCESS)
    throw Skip("CUPTI cannot time kernels; it may not match the driver");
  std::atexit(write_profile);
}

}  // namespace passsearch
