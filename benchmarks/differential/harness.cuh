// What the random kernels share, and a main that runs the launches on standard input.
// For each launch it prints whether a variant ran, and all memory afterwards.
#include <cuda.h>

#include <cassert>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <vector>

template <class T>
struct Arguments {
  T* out;
  const T *a, *b;
  const unsigned* table;
  unsigned* bins;
  int w, h, pitch, k, lo;
  float gain;
  const unsigned* extra;
  bool turns;
};

#define LINE const int i = blockIdx.x * blockDim.x + threadIdx.x; const bool inside = i < w
#define PLANE                                                                                             \
  const int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y; \
  const int i = row * w + column; const bool inside = column < w && row < h
#define STATIC __shared__ T line[256]
#define DYNAMIC extern __shared__ double dynamic[]; T* const line = (T*)dynamic
#define SHARED __shared__ unsigned tile[16][32]; \
  const int t = threadIdx.y * blockDim.x + threadIdx.x, threads = blockDim.x * blockDim.y
#define STATE unsigned u = table[i % 64], v = table[k], own[4] = {u, v, 3, 4}; T x = inside ? A(0) : 0, y = inside ? B(0) : 0
#define AT(r) (ORIGIN + i + int(r) * pitch)
#define OUT(r) out[AT(r)]
#define A(r) a[AT(r)]
#define B(r) b[AT(r)]

__device__ inline unsigned bits(float number) { return __float_as_uint(number); }
__device__ inline uint64_t bits(double number) { return __double_as_longlong(number); }
__device__ inline float of_bits(unsigned word) { return __uint_as_float(word); }
__device__ inline double of_bits(uint64_t word) { return __longlong_as_double(word); }
template <class T>
constexpr auto sign = decltype(bits(T()))(1) << (8 * sizeof(T) - 1);
// docs/limits.md: under -ftz, plain nvcc too flushes a comparison's operands only sometimes. A product always flushes.
template <class T>
__device__ bool less(T left, T right) { return FLUSHES ? left * 3 < right * 3 : left < right; }
__device__ inline unsigned descend(unsigned depth, unsigned sum) { return depth ? descend(depth - 1, 3 * sum + depth) : sum; }

constexpr size_t kAllocations = 6, kAllocationBytes = 16 << 10, kBytes = kAllocations * kAllocationBytes;

// How the memory is had, and how a kernel is launched. tester.py chooses.
enum { kAllocated, kPool, kMapped };
enum { kChevrons, kExtended, kGraph, kEditedGraph };
#ifndef MEMORY
#define MEMORY kAllocated
#endif
#ifndef WAY
#define WAY kChevrons
#endif

// As launches.py packs it. Pointers count from the first allocation.
struct Launch {
  unsigned grid[2], block[2];
  int64_t pointers[5];
  int integers[5], image;
  float gain;
  char has_extra, turns;
  short shared;
};
struct Launcher {
  const void* function;
  void (*launch)(dim3 grid, dim3 block, size_t shared, cudaStream_t stream, const void* arguments);
};
#define BY_STRUCT(name, T) \
  {(void*)name, [](dim3 grid, dim3 block, size_t shared, cudaStream_t stream, const void* p) { name<<<grid, block, shared, stream>>>(*(Arguments<T>*)p); }}
#define BY_VALUES(name, T)                                                                          \
  {(void*)name, [](dim3 grid, dim3 block, size_t shared, cudaStream_t stream, const void* p) {      \
     const Arguments<T>& s = *(Arguments<T>*)p;                                                     \
     name<<<grid, block, shared, stream>>>(s.out, s.a, s.b, s.table, s.bins, s.w, s.h, s.pitch, s.k, s.lo, s.gain, s.extra, s.turns); \
   }}
extern const Launcher launchers[];

// The guard launches a variant through these calls, which the linker sends here.
static const void* original;
static char variant_ran;
extern "C" cudaError_t __real_cudaLaunchKernel(const void*, dim3, dim3, void**, size_t, cudaStream_t);
extern "C" cudaError_t __wrap_cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream) {
  const cudaError_t status = __real_cudaLaunchKernel(function, grid, block, arguments, shared, stream);
  variant_ran |= function != original && status == cudaSuccess;
  return status;
}

extern "C" cudaError_t __real_cudaLaunchKernelExC(const cudaLaunchConfig_t*, const void*, void**);
extern "C" cudaError_t __wrap_cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function, void** arguments) {
  const cudaError_t status = __real_cudaLaunchKernelExC(config, function, arguments);
  variant_ran |= function != original && status == cudaSuccess;
  return status;
}

template <class Function>
static Function driver(const char* name) {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, nullptr);
  return reinterpret_cast<Function>(function);
}
#define DRIVER(name) driver<decltype(&name)>(#name)

// Where the first of the arrays lies; null if they could not be had.
static char* allocate() {
  char *first = nullptr, *next;
  if (MEMORY == kPool) return cudaMalloc(&first, 3 * kBytes) ? nullptr : first + kBytes;
  if (MEMORY == kMapped) {
    const size_t page = 2 << 20;
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED};
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    const CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr address;
    CUmemGenericAllocationHandle handle;
    if (cudaFree(nullptr) || DRIVER(cuMemAddressReserve)(&address, 2 * page, 0, 0, 0)) return nullptr;
    for (size_t at : {address, address + page})
      if (DRIVER(cuMemCreate)(&handle, page, &properties, 0) || DRIVER(cuMemMap)(at, page, 0, handle, 0)) return nullptr;
    // The arrays lie across the two mappings.
    return DRIVER(cuMemSetAccess)(address, 2 * page, &access, 1) ? nullptr : (char*)address + page - 2 * kAllocationBytes;
  }
  // Allocations that touch, so that a pointer before or after one array lies in another.
  for (size_t tries = 0, count = 0; tries < 100 && !cudaMalloc(&next, kAllocationBytes); ++tries) {
    if (next != first + count * kAllocationBytes) first = next, count = 0;
    if (++count == kAllocations) return first;
  }
  return nullptr;
}

static void run(const Launcher& launcher, dim3 grid, dim3 block, size_t shared, Arguments<float> s) {
  static cudaStream_t stream;
  if (WAY != kChevrons && !stream) cudaStreamCreate(&stream);
  // A kernel that takes the struct reads only the first.
  void* values[] = {&s.out, &s.a, &s.b, &s.table, &s.bins, &s.w, &s.h, &s.pitch, &s.k, &s.lo, &s.gain, &s.extra, &s.turns};
  if (WAY == kChevrons) return launcher.launch(grid, block, shared, stream, &s);
  if (WAY == kExtended) {
    cudaLaunchAttribute priority = {cudaLaunchAttributePriority};
    const cudaLaunchConfig_t config = {grid, block, shared, stream, &priority, 1};
    return void(cudaLaunchKernelExC(&config, launcher.function, values));
  }
  // A node that is edited was captured with arrays that lie apart.
  Arguments<float> captured = s;
  if (WAY == kEditedGraph) captured.a = (const float*)s.table, captured.b = (const float*)s.table;
  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  launcher.launch(grid, block, shared, stream, &captured);
  cudaStreamEndCapture(stream, &graph);
  if (WAY == kEditedGraph) {
    cudaGraphNode_t node;
    cudaKernelNodeParams parameters;
    size_t count = 1;
    cudaGraphGetNodes(graph, &node, &count);
    cudaGraphKernelNodeGetParams(node, &parameters);
    parameters.kernelParams = values;
    cudaGraphKernelNodeSetParams(node, &parameters);
  }
  cudaGraphInstantiate(&runnable, graph, 0);
  cudaGraphLaunch(runnable, stream);
  cudaGraphExecDestroy(runnable), cudaGraphDestroy(graph);
}

template <class T>
static std::vector<T> take(size_t count) {
  std::vector<T> items(count);
  items.resize(std::fread(items.data(), sizeof(T), count, stdin));
  return items;
}

int main() {
  char* const arrays = allocate();
  if (!arrays) return 2;
  // A kernel's index, its count of images and its count of launches; then those.
  for (std::vector<unsigned> head; !(head = take<unsigned>(3)).empty();) {
    const std::vector<char> images = take<char>(head[1] * kBytes);
    const std::vector<Launch> launches = take<Launch>(head[2]);
    std::vector<char> flags, results(launches.size() * kBytes);
    char* staged;
    if (cudaMalloc(&staged, images.size() + results.size())) return 2;
    char* kept = staged + images.size();
    cudaMemcpy(staged, images.data(), images.size(), cudaMemcpyHostToDevice);
    for (const Launch& launch : launches) {
      Arguments<float> arguments;
      char* pointers[5];
      for (int index = 0; index < 5; ++index) pointers[index] = arrays + launch.pointers[index];
      std::memcpy(&arguments, pointers, sizeof pointers);
      std::memcpy(&arguments.w, launch.integers, sizeof launch.integers);
      arguments.gain = launch.gain, arguments.extra = launch.has_extra ? arguments.table : nullptr, arguments.turns = launch.turns;
      for (size_t index = 0; index < kAllocations; ++index)
        cudaMemcpyAsync(arrays + index * kAllocationBytes, staged + launch.image * kBytes + index * kAllocationBytes, kAllocationBytes, cudaMemcpyDeviceToDevice);
      original = launchers[head[0]].function, variant_ran = 0;
      run(launchers[head[0]], dim3(launch.grid[0], launch.grid[1]), dim3(launch.block[0], launch.block[1]), launch.shared, arguments);
      for (size_t index = 0; index < kAllocations; ++index)
        cudaMemcpyAsync(kept + flags.size() * kBytes + index * kAllocationBytes, arrays + index * kAllocationBytes, kAllocationBytes, cudaMemcpyDeviceToDevice);
      flags.push_back(variant_ran);
    }
    cudaMemcpy(results.data(), kept, results.size(), cudaMemcpyDeviceToHost);
    if (const cudaError_t status = cudaGetLastError()) return std::fputs(cudaGetErrorName(status), stderr), 1;
    std::fwrite(flags.data(), 1, flags.size(), stdout);
    std::fwrite(results.data(), 1, results.size(), stdout);
    cudaFree(staged);
  }
}
