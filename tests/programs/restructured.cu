// Plain kernels that gain from a new structure, and ones that a careless change of structure would break.
#include <cuda_bf16.h>
#define KERNEL(name, ...) extern "C" __global__ void name(__VA_ARGS__)
#define X int(blockIdx.x * blockDim.x + threadIdx.x)
#define Y int(blockIdx.y * blockDim.y + threadIdx.y)

KERNEL(product, float* c, const float* a, const float* b, int n) {
  const int j = X, i = Y;
  if (i < n && j < n) {
    c[i * n + j] = 0;
    for (int k = 0; k < n; k++) c[i * n + j] += a[i * n + k] * b[k * n + j];
  }
}

KERNEL(gram, float* c, const float* a, const float* b, int n) {
  const int j = X, i = Y;
  if (i >= n || j >= n) return;
  c[i * n + j] = 0;
  for (int k = 0; k < n; k++) c[i * n + j] += a[i * n + k] * b[j * n + k];
}

KERNEL(tiled, float* c, const float* a, const float* b, int n) {
  __shared__ float left[32][32], right[32][32];
  const int x = threadIdx.x, y = threadIdx.y, j = blockIdx.x * 32 + x, i = blockIdx.y * 32 + y;
  float sum = 0;
  for (int first = 0; first < n; first += 32) {
    left[y][x] = i < n && first + x < n ? a[i * n + first + x] : 0;
    right[y][x] = j < n && first + y < n ? b[(first + y) * n + j] : 0;
    __syncthreads();
    for (int k = 0; k < 32; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  if (i < n && j < n) c[i * n + j] = sum;
}

KERNEL(rows, float* out, const float* a, const float* v, int n) {
  const int i = X;
  if (i >= n) return;
  out[i] = 0;
  for (int k = 0; k < n; k++) out[i] += a[i * n + k] * v[k];
}

KERNEL(columns, double* out, const double* a, const double* v, int n) {
  const int i = X;
  if (i < n)
    for (int k = n - 1; k >= 0; k--) out[i] += a[k * n + i] * v[k];
}

KERNEL(pairs, float* out, const float* a, const float* unused, int n) {
  const int i = X;
  if (i >= n - 1) return;
  out[i * n + i] = 1;
  for (int j = i + 1; j < n; j++) {
    out[i * n + j] = 0;
    for (int k = 0; k < n; k++) out[i * n + j] += a[k * n + i] * a[k * n + j];
    out[j * n + i] = out[i * n + j];
  }
}

KERNEL(adds, float* c, const float* a, const float* b, int n) {
  const int i = X;
  if (i < n) c[i] = a[i] + b[i];
}

KERNEL(adds_shorts, short* c, const short* a, const short* b, int n) {
  const size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];
}

KERNEL(adds_bfloat16, __nv_bfloat16* c, const __nv_bfloat16* a, const __nv_bfloat16* b, int n) {
  const int i = X;
  if (i < n) c[i] = __nv_bfloat16(float(a[i]) + float(b[i]));
}

KERNEL(counts, unsigned* bins, const unsigned* in, const unsigned* unused, int n) {
  if (X < n) atomicAdd(bins + (in[X] >> 8 & 255), 1);
}
