// Kernels on which a careless transform gives a wrong result.
#include <cstdio>

__device__ float state;
__constant__ float table[4];
static __device__ struct {
  int first, second;
} pair;
struct Views {
  float* y;
  const float* x;
  int n;
};
struct Particle {
  double mass;
  int id;
  float charge;
};
#define KERNEL extern "C" __global__ void
#define INDEX const int i = blockIdx.x * blockDim.x + threadIdx.x

KERNEL accumulate(float* y, const float* x, int n) { INDEX; for (int j = 0; j < n; ++j) y[i] += x[j]; }
KERNEL rows(float* y, const float* x, int n) { INDEX; for (int j = 0; j < n; ++j) y[i] += x[i * n + j]; }
KERNEL copies(float* y, const float* x, int n) { INDEX; if (i < n) y[i] = x[i]; }
KERNEL inner(float* y, const float* x, int n) { INDEX; if (i < 1 || i >= n - 1) return; y[i] = x[i - 1] + x[i + 1]; }
KERNEL after_loop(float* y, const float* x, int n) { int j = 0; while (j < n && x[j] > 0) ++j; y[j] = 1; }
KERNEL gathers(float* y, const int* x, int n) { INDEX; if (i < n) y[x[i]] = 1; }
KERNEL in_struct(Views v) { INDEX; for (int j = 0; j < v.n; ++j) v.y[i] += v.x[j]; }
KERNEL changed_struct(Views v) { v.x = v.y; v.y[0] = 1; v.y[1] = v.x[0]; }
KERNEL reused(float* y, const float* x) { y[0] = x[0] + 1; y[1] = x[0]; }
KERNEL across_barrier(float* y, float* x) { y[threadIdx.x] = x[0]; __syncthreads(); x[1] = x[0]; x[threadIdx.x] = 0; }
KERNEL across_variable(float* y, const float* x) { y[0] = x[0]; state = 1; y[1] = x[0]; }
KERNEL across_loaded(float* y, const float* x, float** p) { y[0] = x[0]; **p = 1; y[1] = x[0]; }
KERNEL reads_table(float* y) { y[0] = table[1] + state; }
KERNEL folded(float* y, int n) { y[0] += n * 0.1f; }
KERNEL shared_product(float* y, float a, float b) { const float product = a * b; y[0] += product; y[1] = product; }
KERNEL backwards(float* y, const float* end, int n) { INDEX; y[i] = end[i - n]; }
KERNEL stencil(float* y, const float* x) { INDEX; if (i > 0) y[i] = x[i - 1] + x[i]; }
KERNEL plane(float* y, int n) { INDEX; y[(blockIdx.y * blockDim.y + threadIdx.y) * n + i] = 1; }
KERNEL strided(float* y, int n) { for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] = 1; }
KERNEL uses_lane(float* y) { INDEX; y[i] = threadIdx.x; }
KERNEL uses_shared(float* y) { INDEX; __shared__ float tile[64]; tile[i % 64] = y[i]; y[i] = tile[i % 7]; }
KERNEL uses_atomics(int* y) { INDEX; atomicAdd(y, i); }
KERNEL uses_assembly(int* y) { INDEX; asm("mov.u32 %0, %%laneid;" : "=r"(y[i])); }
KERNEL shuffles(int* y) {
  INDEX;
  int value;
  if (y[i] & 1) value = y[i + 1]; else value = 7;
  value = __shfl_xor_sync(~0u, value, 1);
  if (y[i] & 1) y[i + 2] = value;
}
KERNEL polls(volatile int* flag) { while (!*flag) {} }
KERNEL typed(Particle* particles, float* weights, const int* order, float scale) {
  INDEX;
  particles[i].mass += particles[i].id * particles[i].charge * scale;
  weights[order[i]] = 0;
}
KERNEL __launch_bounds__(128, 2) bounded(float* y) { y[0] = 1; }
KERNEL uses_pair(int* y) { y[0] = pair.first++; y[1] = pair.second++; }

__device__ __noinline__ float helper(float x) {
  static int calls;
  __shared__ float tile[32];
  tile[threadIdx.x % 32] = x;
  printf("call %d\n", calls++);
  return tile[3] + sinf(x);
}
KERNEL first_caller(float* y) { y[0] = helper(y[1]); }
KERNEL second_caller(float* y) { y[1] = helper(y[2]); }
KERNEL unmapped(unsigned* y) { y[0] = y[1] + __pm0(); }

KERNEL repeats_sine(double* y, double angle, int n) {
#pragma unroll 1
  for (int j = 0; j < n; j++) y[j] = sin(angle);
}
KERNEL local_table(double* y, const double* x) {
  const double weights[] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3};
  double sums[10];
  for (int j = 0; j < 10; j++) sums[j] = exp(x[j] / weights[j]) * erf(x[j + 10]);
  y[0] = sums[0] * sums[3] + sums[9];
}
KERNEL switches(float* y, const float* x, int k) {
  switch (k) {
    case 0: y[0] = x[1]; break;
    case 1: y[2] = x[3] * 2; break;
    case 2: y[5] += 1; break;
    case 3: y[7] = -x[0]; break;
    case 4: y[1] = y[4]; y[9] = 0; break;
  }
}
KERNEL there_and_back(double* y, const double* x) {
  double step = x[0] * x[1], there = x[2] - step;
  y[0] = there, y[1] = there + step;
}
KERNEL used_later(double* y, const double* x, int* flag) {
  double rest = 1 - x[0] * x[1];
  if (x[2] < 0) *flag = 1;
  y[0] = rest / x[3];
  if (x[4] < 0) y[1] = rest / x[5];
}
