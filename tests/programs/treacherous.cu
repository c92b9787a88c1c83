// Kernels whose obvious variants give wrong results.
#include <cassert>
#include <cstdio>

#define KERNEL(name, T) extern "C" __global__ void name(T* out, const T* in, int k)
#define IN in[threadIdx.x]
#define OUT out[threadIdx.x]

KERNEL(times, float) { OUT = IN * k; }
KERNEL(times_double, double) { OUT = IN * k; }
KERNEL(minus, float) { OUT = IN - (k - 1); }
KERNEL(affine, float) { OUT = IN * k - (k - 1); }
KERNEL(through_double, float) { OUT = IN * double(k); }
KERNEL(product, float) { float p = 1; for (int j = 0; j < k; ++j) p *= in[threadIdx.x + j]; OUT = p; }
KERNEL(sometimes, float) { OUT = threadIdx.x % 2 ? IN * k : in[0]; }
KERNEL(forwarded, float) { out[64] = k; out[65] = in[70]; __syncthreads(); OUT = IN * out[64]; }
KERNEL(flips, float) { const float x = IN; OUT = x > 100 ? 100 : __uint_as_float(__float_as_uint(x) ^ 0x80000000u); }
KERNEL(clears, float) { const float x = IN; OUT = x > 100 ? 100 : __uint_as_float(__float_as_uint(x) & ~0u >> k); }
KERNEL(signs, float) { OUT = copysignf(IN, k); }
KERNEL(stored_sign, float) { const float x = IN; out[99] = k; OUT = copysignf(x, out[99]); }
KERNEL(counted_sign, float) { OUT = copysignf(IN, threadIdx.x); }
KERNEL(literal_sign, float) { OUT = copysignf(IN, 3); }
KERNEL(greater, float) { OUT = fmaxf(IN, in[threadIdx.x + k - 1]); }
KERNEL(weighs, float) { const float w[2] = {1, 3}; for (int j = 0; j < 2; ++j) out[j] = in[j] * w[j]; }

__device__ int root(const int* parent, int node) { return parent[node] == node ? node : root(parent, parent[node]); }
KERNEL(tail_recursive, int) { OUT = root(in, k); }
__device__ int depth(const int* tree, int node) {
  if (node < 0) return 0;
  int weights[32], sum = 0;
  for (int j = 0; j < 32; ++j) weights[j] = j * j;
  for (int j = 0; j < 32; ++j) sum += weights[j] * tree[j];
  return sum + max(depth(tree, tree[2 * node]), depth(tree, tree[2 * node + 1]));
}
KERNEL(recursive, int) { OUT = depth(in, k); }

KERNEL(planes, float) {
  const float* both[2] = {in, in + 64};
  OUT = 2 * IN;
  for (int j = 0; j < 2; ++j) OUT += both[j][threadIdx.x];
}
KERNEL(backwards, float) {
  const float* both[2] = {in, in - 64};
  OUT = 2 * IN;
  for (int j = 0; j < 2; ++j) OUT += both[j][threadIdx.x];
}
KERNEL(displaced, float) { out[128 + threadIdx.x] = in[k - 5]; }

KERNEL(add, float) { OUT += IN; }
KERNEL(ret, float) { OUT = IN; }
KERNEL(bra, float) { if (IN > k) OUT = 1; }
KERNEL(nounroll, float) {
#pragma unroll 1
  for (int j = 0; j < k; ++j) OUT += in[j];
}
