#include "allocations.hpp"

#include <map>
#include <mutex>

namespace passsearch {
namespace {

const char* const kMapped = "mapped";

struct Table {
  std::mutex mutex;
  std::map<uint64_t, Allocation> by_address;
};

Table& table() {
  static Table* kept = new Table;
  return *kept;
}

void forget(uint64_t address, uint64_t size = 1) {
  auto& all = table().by_address;
  auto first = all.lower_bound(address);
  if (first != all.begin() && std::prev(first)->second.holds(address)) --first;
  all.erase(first, all.lower_bound(address + size));
}

void remember(uint64_t address, uint64_t size, const char* kind) {
  if (!address || !size) return;
  forget(address, size);
  table().by_address[address] = {address, size, kind};
}

}  // namespace

// Each call, with what it does to the table. `p` is the call's parameters.
#define ALLOCATION_CALLS(ON)                                                         \
  ON(cuMemAlloc_v2, remember(*p.dptr, p.bytesize, "device"))                         \
  ON(cuMemAllocPitch_v2, remember(*p.dptr, *p.pPitch * p.Height, "device"))          \
  ON(cuMemAllocManaged, remember(*p.dptr, p.bytesize, "managed"))                    \
  ON(cuMemAllocAsync, remember(*p.dptr, p.bytesize, "pool"))                         \
  ON(cuMemAllocAsync_ptsz, remember(*p.dptr, p.bytesize, "pool"))                    \
  ON(cuMemAllocFromPoolAsync, remember(*p.dptr, p.bytesize, "pool"))                 \
  ON(cuMemAllocFromPoolAsync_ptsz, remember(*p.dptr, p.bytesize, "pool"))            \
  ON(cuMemAllocHost_v2, remember(uint64_t(*p.pp), p.bytesize, "pinned"))             \
  ON(cuMemHostAlloc, remember(uint64_t(*p.pp), p.bytesize, "pinned"))                \
  ON(cuMemHostRegister_v2, remember(uint64_t(p.p), p.bytesize, "pinned"))            \
  ON(cuMemMap, remember(p.ptr, p.size, kMapped))                                     \
  ON(cuMemUnmap, forget(p.ptr, p.size))                                              \
  ON(cuMemFree_v2, forget(p.dptr))                                                   \
  ON(cuMemFreeAsync, forget(p.dptr))                                                 \
  ON(cuMemFreeAsync_ptsz, forget(p.dptr))                                            \
  ON(cuMemFreeHost, forget(uint64_t(p.p)))                                           \
  ON(cuMemHostUnregister, forget(uint64_t(p.p)))

std::vector<CUpti_CallbackId> allocation_calls() {
#define LIST(name, effect) CUPTI_DRIVER_TRACE_CBID_##name,
  return {ALLOCATION_CALLS(LIST)};
}

void follow_allocation_call(CUpti_CallbackId call, const void* parameters) {
#define FOLLOW(name, effect)                                        \
  case CUPTI_DRIVER_TRACE_CBID_##name: {                            \
    const auto& p = *static_cast<const name##_params*>(parameters); \
    return effect;                                                  \
  }
  const std::lock_guard lock(table().mutex);
  switch (call) { ALLOCATION_CALLS(FOLLOW) }
}

std::vector<Allocation> live_allocations() {
  const std::lock_guard lock(table().mutex);
  std::vector<Allocation> live;
  for (const auto& [address, allocation] : table().by_address) {
    const bool follows_mapping = !live.empty() && live.back().kind == kMapped && live.back().address + live.back().size == address;
    if (follows_mapping && allocation.kind == kMapped)
      live.back().size += allocation.size;
    else
      live.push_back(allocation);
  }
  return live;
}

}  // namespace passsearch
