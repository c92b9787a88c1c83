#include "allocations.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

namespace passsearch {
namespace {

const char* const kMapped = "mapped";

struct Table {
  std::mutex mutex;
  std::map<uint64_t, Allocation> by_address;
  // Memory that others own. Only the driver knows its size, and whether it is still mapped.
  std::set<uint64_t> borrowed;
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

void borrow(const CUdeviceptr* address) {
  if (address) table().borrowed.insert(*address);
}

void add_if_mapped(std::vector<Allocation>& live, uint64_t address) {
  CUdeviceptr base;
  size_t size;
  if (DRIVER(cuMemGetAddressRange)(&base, &size, address) != CUDA_SUCCESS) return;
  const auto next = std::partition_point(live.begin(), live.end(), [=](const Allocation& a) { return a.address + a.size <= base; });
  if (next == live.end() || next->address >= base + size) live.insert(next, {base, size, kMapped});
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
  ON(cuExternalMemoryGetMappedBuffer, remember(*p.devPtr, p.bufferDesc->size, kMapped)) \
  ON(cuIpcOpenMemHandle, borrow(p.pdptr))                                            \
  ON(cuIpcOpenMemHandle_v2, borrow(p.pdptr))                                         \
  ON(cuMemPoolImportPointer, borrow(p.ptr_out))                                      \
  ON(cuGraphicsResourceGetMappedPointer_v2, borrow(p.pDevPtr))                       \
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
  std::unique_lock lock(table().mutex);
  std::vector<Allocation> live;
  for (const auto& [address, allocation] : table().by_address) {
    const bool follows_mapping = !live.empty() && live.back().kind == kMapped && live.back().address + live.back().size == address;
    if (follows_mapping && allocation.kind == kMapped)
      live.back().size += allocation.size;
    else
      live.push_back(allocation);
  }
  const std::set<uint64_t> borrowed = table().borrowed;
  // Another thread may wait for the table from inside the driver.
  lock.unlock();
  for (const uint64_t address : borrowed) add_if_mapped(live, address);
  return live;
}

}  // namespace passsearch
