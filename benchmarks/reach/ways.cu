// A plain matrix product: ways WAY SIZE
#include <cuda.h>

#include <string>

#include "../suite/suite.cuh"

__global__ void product(float* c, const float* a, const float* b, int n) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row >= n || column >= n) return;
  c[row * n + column] = 0;
  for (int k = 0; k < n; ++k) c[row * n + column] += a[row * n + k] * b[k * n + column];
}

template <class Function>
Function driver(const char* name) {
  void* function;
  check(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault));
  return reinterpret_cast<Function>(function);
}
#define DRIVER(name, ...) check(cudaError_t(driver<decltype(&name)>(#name)(__VA_ARGS__)))

float* allocated(size_t bytes) {
  float* memory;
  check(cudaMalloc(&memory, bytes));
  return memory;
}

float* mapped(size_t bytes) {
  const size_t page = 8 << 20, pages = (bytes + page - 1) / page;
  CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED};
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  const CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUdeviceptr address;
  check(cudaFree(nullptr));
  DRIVER(cuMemAddressReserve, &address, pages * page, 0, 0, 0);
  for (size_t index = 0; index < pages; ++index) {
    CUmemGenericAllocationHandle handle;
    DRIVER(cuMemCreate, &handle, page, &properties, 0);
    DRIVER(cuMemMap, address + index * page, page, 0, handle, 0);
  }
  DRIVER(cuMemSetAccess, address, pages * page, &access, 1);
  return reinterpret_cast<float*>(address);
}

int main(int, char** words) {
  const std::string way = words[1];
  const int n = std::atoi(words[2]);
  const size_t count = size_t(n) * n, bytes = count * sizeof(float);
  float* pool = way == "pool" ? allocated(3 * bytes) : way == "mapped" ? mapped(3 * bytes) : nullptr;
  if (way == "arena") pool = allocated(size_t(40) << 30) + (size_t(1) << 30);
  float* arrays[3];
  for (int index = 0; index < 3; ++index) {
    arrays[index] = random_array<float>(count);
    if (pool) check(cudaMemcpy(pool + index * count, arrays[index], bytes, cudaMemcpyDefault)), arrays[index] = pool + index * count;
  }
  cudaStream_t stream;
  check(cudaStreamCreate(&stream));
  cudaLaunchAttribute priority = {cudaLaunchAttributePriority};
  const cudaLaunchConfig_t config = {dim3(blocks_for(n, 32), blocks_for(n, 8)), dim3(32, 8), 0, stream, &priority, 1};
  const auto launch = [&] { product<<<config.gridDim, config.blockDim, 0, stream>>>(arrays[0], arrays[1], arrays[2], n); };
  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  if (way == "graph") {
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch();
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&runnable, graph, 0));
  }
  for (int round = 0; round < 10; ++round) {
    if (way == "graph") check(cudaGraphLaunch(runnable, stream));
    else if (way == "extended") check(cudaLaunchKernelEx(&config, product, arrays[0], arrays[1], arrays[2], n));
    else launch();
  }
  print_checksum(arrays[0], count);
}
