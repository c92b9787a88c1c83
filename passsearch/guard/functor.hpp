// Keeps what a unit copies to its functors' variables. That is only a guess at what they hold, which each variant checks.
extern "C" {
void __cudaRegisterVar(void**, char*, char*, const char*, int, size_t, int, int);
cudaError_t cudaMemcpyToSymbol_ptds(const void*, const void*, size_t, size_t, cudaMemcpyKind);
cudaError_t cudaMemcpyToSymbolAsync_ptsz(const void*, const void*, size_t, size_t, cudaMemcpyKind, cudaStream_t);
}

namespace {
// The runtime also takes a pointer to the device under cudaMemcpyHostToDevice.
bool is_on_host(const void* source) {
  CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED};
  uint64_t type = 0, is_managed = 0;
  void* values[] = {&type, &is_managed};
  return ask_about(uintptr_t(source), names, values) && type != CU_MEMORYTYPE_DEVICE && !is_managed;
}

template <class Visit>
void visit_functors(Visit visit) {
  for (Functor* functor = own_unit().functors; functor->symbol; ++functor) visit(*functor);
}

cudaError_t note_copy(cudaError_t status, const void* variable, const void* source, size_t count, size_t offset) {
  visit_functors([&](Functor& functor) {
    if (status != cudaSuccess || functor.address != variable || offset >= kMaxFunctor) return;
    const size_t end = count < kMaxFunctor - offset ? offset + count : kMaxFunctor, known = shared_read(functor.known);
    if (!is_on_host(source)) return shared_write(functor.known, offset < known ? offset : known);
    memcpy(functor.bytes + offset, source, end - offset);
    if (offset <= known && known < end) shared_write(functor.known, end);
  });
  return status;
}
}

#define PASSSEARCH_COPY(name, real)                                                                             \
  extern "C" cudaError_t passsearch_guard_##name(const void* to, const void* from, size_t count, size_t offset, \
                                                 cudaMemcpyKind kind) {                                         \
    return note_copy(real(to, from, count, offset, kind), to, from, count, offset);                             \
  }
#define PASSSEARCH_COPY_LATER(name, real)                                                                       \
  extern "C" cudaError_t passsearch_guard_##name(const void* to, const void* from, size_t count, size_t offset, \
                                                 cudaMemcpyKind kind, cudaStream_t stream) {                    \
    return note_copy(real(to, from, count, offset, kind, stream), to, from, count, offset);                     \
  }

PASSSEARCH_COPY(copy, cudaMemcpyToSymbol)
PASSSEARCH_COPY(copy_per_thread, cudaMemcpyToSymbol_ptds)
PASSSEARCH_COPY_LATER(copy_later, cudaMemcpyToSymbolAsync)
PASSSEARCH_COPY_LATER(copy_later_per_thread, cudaMemcpyToSymbolAsync_ptsz)

extern "C" void passsearch_guard_register_variable(void** module, char* address, char* device_address, const char* symbol,
                                                   int is_external, size_t size, int is_constant, int is_global) {
  __cudaRegisterVar(module, address, device_address, symbol, is_external, size, is_constant, is_global);
  visit_functors([&](Functor& functor) {
    if (!strcmp(functor.symbol, symbol)) functor.address = address;
  });
}
