// Functors that travel through __constant__ memory. It prints a checksum after each way of sending one.
#include <cstdio>
#include <cstring>
#include <vector>

__constant__ unsigned long parcel[512];
__constant__ float weights[4];

struct Sums {
  float* out;
  const float* in;
  int n, terms;
  float scale;
  __device__ void operator()() const {
    __shared__ float first[64];
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    first[threadIdx.x] = scale * i;
    __syncthreads();
    if (i < n)
      for (int j = 0; j < terms; j++) out[i] += in[i + j] + first[63 - threadIdx.x];
  }
};

extern "C" __global__ void sums() { (*reinterpret_cast<const Sums*>(parcel))(); }

extern "C" __global__ void sums_and_marks(int* marks, int mark) {
  (*reinterpret_cast<const Sums*>(parcel))();
  marks[threadIdx.x] = mark;
}

// A loop in Kokkos's manner, which has no extent once LLVM has rotated it.
extern "C" __global__ void strides() {
  const Sums& own = *reinterpret_cast<const Sums*>(parcel);
  const unsigned stride = blockDim.x * gridDim.x, end = own.n;
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < end; i = i < end - stride ? i + stride : end)
    for (int j = 0; j < own.terms; j++) own.out[i] += own.in[i + j] * own.scale;
}

extern "C" __global__ void weighs(float* y) { y[threadIdx.x] *= weights[1]; }

int main() {
  const int n = 1024, length = 4 * n;
  std::vector<float> host(length);
  float* pool;
  Sums *staging, *elsewhere;
  void* address;
  cudaMalloc(&pool, length * sizeof(float));
  cudaMalloc(&elsewhere, sizeof(Sums));
  cudaMallocHost(&staging, sizeof(Sums));
  cudaGetSymbolAddress(&address, parcel);
  // A thread that reads what it has written itself, and nothing that another writes.
  const Sums apart = {pool, pool + 2 * n, n, 8, 0.5f}, in_place = {pool, pool, n, 1, 0.5f}, other = {pool + n, pool + 2 * n, 99, 3, 2};
  const auto run = [&](const char* way, auto send) {
    for (int i = 0; i < length; i++) host[i] = i % 17 * 0.37f;
    cudaMemcpy(pool, host.data(), length * sizeof(float), cudaMemcpyHostToDevice);
    send();
    sums<<<n / 64, 64>>>();
    const cudaError_t status = cudaMemcpy(host.data(), pool, length * sizeof(float), cudaMemcpyDeviceToHost);
    unsigned long sum = status, bits = 0;
    for (float number : host) memcpy(&bits, &number, sizeof number), sum = sum * 31 + bits;
    printf("%s %lx\n", way, sum);
  };
  run("staged", [&] { *staging = apart, cudaMemcpyToSymbolAsync(parcel, staging, sizeof(Sums)); });
  run("kept", [] {});
  run("in place", [&] { cudaMemcpyToSymbol(parcel, &in_place, sizeof(Sums)); });
  run("unseen", [&] {
    cudaMemcpyToSymbol(parcel, &apart, sizeof(Sums));
    cudaMemcpy(address, &other, sizeof(Sums), cudaMemcpyHostToDevice);
  });
  run("from the device", [&] {
    cudaMemcpy(elsewhere, &other, sizeof(Sums), cudaMemcpyHostToDevice);
    cudaMemcpyToSymbol(parcel, elsewhere, sizeof(Sums), 0, cudaMemcpyDeviceToDevice);
  });
}
