// The functions that take the place of the runtime's in a unit's object.
#define PASSSEARCH_LAUNCH(name, real, Function, per_thread, is_cooperative)                                  \
  extern "C" cudaError_t passsearch_guard_##name(Function function, dim3 grid, dim3 block, void** arguments, \
                                                 size_t shared, cudaStream_t stream) {                       \
    const Request request = {{grid, block, shared}, arguments, stream, per_thread, {is_cooperative}};        \
    return launch_variant(function, request) ? cudaSuccess : real(function, grid, block, arguments, shared, stream); \
  }

PASSSEARCH_LAUNCH(launch_function, cudaLaunchKernel, const void*, false, false)
PASSSEARCH_LAUNCH(launch_function_per_thread, cudaLaunchKernel_ptsz, const void*, true, false)
PASSSEARCH_LAUNCH(launch_cooperative, cudaLaunchCooperativeKernel, const void*, false, true)
PASSSEARCH_LAUNCH(launch_cooperative_per_thread, cudaLaunchCooperativeKernel_ptsz, const void*, true, true)

#define PASSSEARCH_LAUNCH_EXTENDED(name, real, per_thread)                                                                \
  extern "C" cudaError_t passsearch_guard_##name(const cudaLaunchConfig_t* c, const void* function, void** arguments) {  \
    if (!c || (c->numAttrs && !c->attrs)) return real(c, function, arguments);                                            \
    Request request = {{c->gridDim, c->blockDim, c->dynamicSmemBytes}, arguments, c->stream, per_thread, {}, c};          \
    for (unsigned index = 0; index < c->numAttrs; ++index) request.attributes.add(c->attrs[index].id, c->attrs[index].val); \
    return launch_variant(function, request) ? cudaSuccess : real(c, function, arguments);                                \
  }

PASSSEARCH_LAUNCH_EXTENDED(launch_extended, cudaLaunchKernelExC, false)
PASSSEARCH_LAUNCH_EXTENDED(launch_extended_per_thread, cudaLaunchKernelExC_ptsz, true)

#define PASSSEARCH_SET(name, real, Config)                                                       \
  extern "C" cudaError_t passsearch_guard_set_##name(const void* function, Config config) {     \
    const cudaError_t status = real(function, config);                                           \
    Kernel* kernel = find_kernel(function);                                                      \
    int device = 0;                                                                              \
    if (status == cudaSuccess && kernel && !cudaGetDevice(&device) && device < kMaxDevices)      \
      shared_write<unsigned char>(kernel->name[device], config + 1);                             \
    return status;                                                                               \
  }

PASSSEARCH_SET(cache_config, cudaFuncSetCacheConfig, cudaFuncCache)
PASSSEARCH_SET(bank_config, cudaFuncSetSharedMemConfig, cudaSharedMemConfig)

#if CUDART_VERSION >= 13000
PASSSEARCH_LAUNCH(launch_handle, __cudaLaunchKernel, cudaKernel_t, false, false)
PASSSEARCH_LAUNCH(launch_handle_per_thread, __cudaLaunchKernel_ptsz, cudaKernel_t, true, false)

extern "C" cudaError_t passsearch_guard_get_handle(cudaKernel_t* handle, const void* function) {
  const cudaError_t status = __cudaGetKernel(handle, function);
  if (Kernel* kernel = status == cudaSuccess ? find_kernel(function) : nullptr) shared_write<const void*>(kernel->handle, *handle);
  return status;
}
#endif

// This runs as the binary is loaded, one unit after another.
extern "C" void passsearch_guard_register(void** module, const char* function, char* device_function, const char* symbol,
                                          int thread_limit, void* thread, void* block, void* block_size, void* grid_size,
                                          int* warp_size) {
  __cudaRegisterFunction(module, function, device_function, symbol, thread_limit, thread, block, block_size, grid_size, warp_size);
  static bool is_listed;
  if (!is_listed) unit.next = static_cast<Unit*>(passsearch_units_2), passsearch_units_2 = &unit, is_listed = true;
  for (Kernel* kernel = unit.begin; kernel != unit.end; ++kernel) {
    if (strcmp(kernel->symbol, symbol)) continue;
    kernel->function = function;
    for (Variant* variant = kernel->variants; variant != kernel->variants + kernel->variant_count; ++variant)
      __cudaRegisterFunction(module, &variant->address, const_cast<char*>(variant->symbol), variant->symbol, -1, nullptr,
                             nullptr, nullptr, nullptr, nullptr);
  }
}
