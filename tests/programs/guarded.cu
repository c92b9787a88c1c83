// One kernel for each situation that a guard must judge, so that a profile tells which took its variant.
#include <thread>

#include "mapped.cuh"

const int n = 128;

// Its result depends on whether y and x are one array.
#define KERNEL(name)                                          \
  __global__ void name(float* y, const float* x, int count) { \
    const int i = blockIdx.x * blockDim.x + threadIdx.x;      \
    for (int j = 0; j < count; ++j) y[i] += 0.5f * x[i];      \
  }
KERNEL(distinct) KERNEL(aliased) KERNEL(one_allocation) KERNEL(other_block) KERNEL(managed) KERNEL(pooled)
KERNEL(mapped_twice) KERNEL(pinned) KERNEL(in_graph) KERNEL(own_stream) KERNEL(many_threads) KERNEL(cooperative)
KERNEL(with_attributes) KERNEL(adjacent) KERNEL(after_error) KERNEL(mapped_once) KERNEL(promised_graph)
// Each thread reads what it has written, through another pointer.
__global__ void overlapping(float* y, const float* x) { for (int j = 0; j < 4; ++j) y[threadIdx.x + 1] += x[threadIdx.x]; }

__global__ void null_pointer(float* y, const float* x) { y[threadIdx.x] += x ? x[0] : 1.0f; }
__global__ void shared_inputs(float* y, const float* a, const float* b) { y[threadIdx.x] = a[threadIdx.x] * b[0]; }
__global__ void from_the_end(float* y, const float* end) {
  for (int j = 0; j < 4; ++j) y[threadIdx.x] += 0.5f * end[int(threadIdx.x) - n];
}
struct Views {
  float* y;
  int count;
  const float* x;
};
__global__ void struct_distinct(Views v) { for (int j = 0; j < v.count; ++j) v.y[threadIdx.x] += 0.5f * v.x[threadIdx.x]; }
__global__ void struct_aliased(Views v) { for (int j = 0; j < v.count; ++j) v.y[threadIdx.x] += 0.5f * v.x[threadIdx.x]; }
__global__ void large_shared(float* y, const float* x) {
  extern __shared__ float tile[];
  tile[20000 + threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = tile[20000 + n - 1 - threadIdx.x];
}
__constant__ float factor;
__device__ int calls;
__global__ void module_variables(float* y, const float* x) {
  y[threadIdx.x] = factor * x[threadIdx.x];
  if (threadIdx.x == 0) calls += 1;
}
namespace {
template <class Body>
__global__ void over_lambda(Body body) { body(threadIdx.x); }
}  // namespace

int main() {
  const auto array = [] { return filled<float>(2 * n); };
  float *x = array(), *other;
  cudaStream_t stream;
  CHECK(cudaStreamCreate(&stream));
  CASE(distinct, array(), distinct<<<1, n>>>(out, x, 4));
  CASE(aliased, array(), aliased<<<1, n>>>(out, out, 4));
  CASE(one_allocation, array(), one_allocation<<<1, n>>>(out, out + n, 4));
  CASE(other_block, array(), other_block<<<1, 2 * n>>>(out, x, 4));
  CHECK(cudaMallocManaged(&other, n * sizeof(float)));
  CASE(managed, fill(other, n), managed<<<1, n>>>(out, x, 4));
  CHECK(cudaMallocAsync(&other, n * sizeof(float), 0));
  CASE(pooled, fill(other, n), pooled<<<1, n>>>(out, x, 4));
  CASE(mapped_twice, mapped_array(true), mapped_twice<<<1, n>>>(out, out + kPage / sizeof(float), 4));
  CASE(mapped_once, mapped_array(false), mapped_once<<<1, n>>>(out, out + kPage / sizeof(float) - n / 2, 4));
  CASE(overlapping, array(), overlapping<<<1, n>>>(out, out + 1));
  CHECK(cudaMallocHost(&other, n * sizeof(float)));
  CASE(pinned, fill(other, n), pinned<<<1, n>>>(out, x, 4));
  CASE(own_stream, array(), own_stream<<<1, n, 0, stream>>>(out, x, 4));
  CASE(null_pointer, array(), null_pointer<<<1, n>>>(out, nullptr));
  CASE(shared_inputs, array(), shared_inputs<<<1, n>>>(out, x, x));
  CASE(struct_distinct, array(), struct_distinct<<<1, n>>>({out, 4, x}));
  CASE(struct_aliased, array(), struct_aliased<<<1, n>>>({out, 4, out}));
  CASE(over_lambda, array(), over_lambda<<<1, n>>>([=] __device__(unsigned i) { out[i] += x[i]; }));
  CHECK(cudaFuncSetAttribute(large_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 90000));
  CASE(large_shared, array(), large_shared<<<1, n, 90000>>>(out, x));

  // Find two allocations that touch, so that the end of one is the start of the other.
  float *first = filled<float>(n), *second = filled<float>(n);
  for (int tries = 0; second != first + n; first = second, second = filled<float>(n)) CHECK(++tries > 100);
  CASE(adjacent, first, adjacent<<<1, n>>>(first, second, 4));
  CASE(from_the_end, first, from_the_end<<<1, n>>>(first, first + n));

  const float three = 3;
  int count = 4;
  CHECK(cudaMemcpyToSymbol(factor, &three, sizeof three));
  CASE(module_variables, array(), module_variables<<<1, n>>>(out, x));
  void* arguments[] = {&other, &x, &count};
  CASE(cooperative, other = array(), CHECK(cudaLaunchCooperativeKernel((void*)cooperative, 1, n, arguments)));
  cudaLaunchAttribute priority = {cudaLaunchAttributePriority};
  cudaLaunchConfig_t configuration = {1, n, 0, stream, &priority, 1};
  CASE(with_attributes, array(), CHECK(cudaLaunchKernelEx(&configuration, with_attributes, out, x, 4)));
  CHECK(cudaMemcpyFromSymbol(&count, calls, sizeof count));
  std::printf("calls %d\n", count);

  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  other = array();
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  in_graph<<<1, n, 0, stream>>>(other, x, 4);
  promised_graph<<<1, n, 0, stream>>>(other, x, 4);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&runnable, graph, 0));
  CASE(in_graph, other, CHECK(cudaGraphLaunch(runnable, stream)));

  std::vector<float*> outputs;
  std::vector<std::thread> threads;
  for (int index = 0; index < 8; ++index) outputs.push_back(array());
  for (float* out : outputs)
    threads.emplace_back([=] { for (int turn = 0; turn < 50; ++turn) many_threads<<<1, n>>>(out, x, 4); });
  for (std::thread& thread : threads) thread.join();
  for (float* out : outputs) print_checksum("many_threads", out, n);

  // The guard must neither swallow the application's pending error nor add one.
  other = array();
  cudaSetDevice(9999);
  after_error<<<1, n>>>(other, x, 4);
  std::printf("pending error %d\n", int(cudaGetLastError()));
  distinct<<<0, n>>>(other, x, 4);
  std::printf("empty grid %d\n", int(cudaGetLastError()));
  print_checksum("after_error", other, n);
}
