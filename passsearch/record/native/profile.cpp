#include "profile.hpp"

#include <unistd.h>

#include <cstdlib>
#include <map>
#include <mutex>
#include <set>
#include <tuple>
#include <utility>

#include "launch.hpp"
#include "output.hpp"
#include "snapshot.hpp"
#include "variation.hpp"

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
  // Launches whose records CUPTI dropped, or that had not ended.
  uint64_t untimed = 0;
  // When the last kernel ended, by the numbers of its context and its stream.
  std::map<std::pair<uint32_t, uint32_t>, uint64_t> ends;
  std::set<CUcontext> contexts;
  std::once_flag waits_at_exit;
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

size_t dropped_records(CUcontext context, uint32_t stream) {
  size_t count = 0;
  CUPTI(cuptiActivityGetNumDroppedRecords)(context, stream, &count);
  return count;
}

// Under a programmatic dependency, a kernel starts early and waits for the one before, whose time that is.
uint64_t own_nanoseconds(const CUpti_ActivityKernel9& kernel) {
  const uint64_t before = std::exchange(profile().ends[{kernel.contextId, kernel.streamId}], kernel.end);
  return kernel.end - (kernel.start < before && before < kernel.end ? before : kernel.start);
}

void CUPTIAPI read_buffer(CUcontext context, uint32_t stream, uint8_t* buffer, size_t, size_t filled) {
  const size_t dropped = dropped_records(context, stream);
  const std::lock_guard lock(profile().mutex);
  profile().untimed += dropped;
  CUpti_Activity* record = nullptr;
  while (CUPTI(cuptiActivityGetNextRecord)(buffer, filled, &record) == CUPTI_SUCCESS) {
    if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) continue;
    // Later versions of this record only add fields.
    const auto& kernel = *reinterpret_cast<CUpti_ActivityKernel9*>(record);
    if (kernel.name && kernel.name == kProbeKernel) continue;
    const Dim3 grid{unsigned(kernel.gridX), unsigned(kernel.gridY), unsigned(kernel.gridZ)};
    const Dim3 block{unsigned(kernel.blockX), unsigned(kernel.blockY), unsigned(kernel.blockZ)};
    Totals& totals = profile().rows[{kernel.name ? kernel.name : "", block, size_class(grid)}];
    totals.grid = grid;
    totals.launches += 1;
    if (kernel.start && kernel.end >= kernel.start)
      totals.nanoseconds += own_nanoseconds(kernel);
    else
      profile().untimed += 1;
  }
  std::free(buffer);
}

// Flushing does not wait, and a kernel that is still running has no time yet.
void wait_for_contexts() {
  if (getpid() != profile().process) return;
  std::unique_lock lock(profile().mutex);
  const std::set<CUcontext> contexts = profile().contexts;
  lock.unlock();
  for (const CUcontext context : contexts) {
    try {
      on_own_thread(context, [=] { wait_for_idle(context); });
    } catch (const std::exception&) {
      // Its launches count as untimed.
    }
  }
}

void write_profile() {
  // A forked child shares our memory, but not CUPTI's threads.
  if (getpid() != profile().process) return;
  try {
    CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    const size_t dropped = dropped_records(nullptr, 0);
    const std::lock_guard lock(profile().mutex);
    std::vector<std::string> rows;
    for (const auto& [key, totals] : profile().rows)
      rows.push_back(json_object({{"symbol", quoted(std::get<0>(key))},
                                  {"grid", json_list(totals.grid)},
                                  {"block", json_list(std::get<1>(key))},
                                  {"launches", std::to_string(totals.launches)},
                                  {"nanoseconds", std::to_string(totals.nanoseconds)}}));
    const std::string untimed = std::to_string(profile().untimed + dropped);
    write_event("profile", json_object({{"rows", json_list(rows)}, {"untimed", untimed}, {"variations", variations_json()}}));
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

void note_context(CUcontext context, bool is_live) {
  // Handlers run in reverse order, so this late one runs before the driver's own.
  std::call_once(profile().waits_at_exit, [] { std::atexit(wait_for_contexts); });
  const std::lock_guard lock(profile().mutex);
  if (is_live)
    profile().contexts.insert(context);
  else
    profile().contexts.erase(context);
}

}  // namespace passsearch
