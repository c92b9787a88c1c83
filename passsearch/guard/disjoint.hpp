// The check of disjoint.py, at the launch.
struct Pointer {
  uint64_t address;
  bool written;
  bool forward;
  uint64_t far;        // An offset that one access lies at or beyond.
  int64_t first, end;  // The bytes that it can touch; equal if they are not known.
  uint64_t low, high;  // The allocations that it can touch lie between these; none for a null pointer.
};

// True only for memory that has one address: cuMemMap and pinned host memory can be mapped twice.
bool find_allocation(uint64_t address, uint64_t& base, uint64_t& size) {
  static CUresult (*kept)(unsigned, CUpointer_attribute*, void**, CUdeviceptr);
  CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                                 CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                                 CU_POINTER_ATTRIBUTE_IS_MANAGED,       CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE};
  uint64_t type = 0, is_plain = 0, is_managed = 0, pool = 0;
  void* values[] = {&base, &size, &type, &is_plain, &is_managed, &pool};
  auto query = driver_function(kept, "cuPointerGetAttributes");
  if (!query || query(6, names, values, address) != CUDA_SUCCESS) return false;
  return is_managed || (type == CU_MEMORYTYPE_DEVICE && (is_plain || pool));
}

// The allocation that a pointer lies in need not be its array's, as with indices that start at 1.
bool find_reach(Pointer& pointer) {
  const uint64_t address = pointer.address;
  uint64_t base = 0, size = 0;
  if (!find_allocation(address + (pointer.first > 0 ? pointer.first : 0), base, size)) return false;
  const bool is_inside = pointer.first != pointer.end && address + pointer.first >= base && address + pointer.end <= base + size;
  const bool is_start = address == base && pointer.far < size;
  // The start of one allocation is also the end of the one before it.
  pointer.low = is_inside || pointer.forward ? (address < base ? address : base) : is_start ? base - 1 : 0;
  pointer.high = is_inside || is_start ? base + size : UINT64_MAX;
  return true;
}

template <class... Pointers>
bool are_disjoint(bool premises_hold, Pointers... each) {
  Pointer pointers[] = {each...};
  const int count = sizeof...(each);
  for (Pointer& pointer : pointers) {
    pointer.forward = pointer.forward && premises_hold;
    if (pointer.address && !find_reach(pointer)) return false;
  }
  for (int i = 0; i < count; ++i) {
    for (int j = 0; j < i; ++j) {
      const Pointer &a = pointers[i], &b = pointers[j];
      if (!a.written && !b.written) continue;
      const int64_t distance = int64_t(b.address - a.address);
      if (a.first != a.end && b.first != b.end && (a.end <= distance + b.first || distance + b.end <= a.first)) continue;
      if (a.low < b.high && b.low < a.high) return false;
    }
  }
  return true;
}
