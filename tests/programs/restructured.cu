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

// Loops of different lengths, with a break, and values that outlive them.
KERNEL(ragged, unsigned* out, const unsigned* a, const unsigned* b, int n) {
  const int i = X;
  if (i >= n) return;
  unsigned own[4] = {1, 2, 3, 4}, sum = 0, k = 0;
  for (; k < a[i] % 9; k++) {
    if (b[k] % 7 == i % 7) break;
    for (int j = 0; j < i % 3; j++) own[(sum + j) % 4] += b[j + k];
    sum += k % 2 ? own[k % 4] : 100 / (a[i] % 9);
  }
  out[i] = sum + 1000 * k + own[1];
}

// Some threads leave before the barriers, and each barrier has fewer at work.
KERNEL(tree, unsigned* out, const unsigned* a, const unsigned* unused, int n) {
  __shared__ unsigned sums[64];
  const int t = threadIdx.x, alive = min(64, n - int(blockIdx.x) * 64);
  if (t >= alive) return;
  sums[t] = a[X];
  for (int half = 32; half; half /= 2) {
    __syncthreads();
    if (t < half && t + half < alive) sums[t] = 3 * sums[t] + sums[t + half];
  }
  __syncthreads();
  out[X] = sums[0] + t + gridDim.x;
}

KERNEL(shuffles, unsigned* out, const unsigned* a, const unsigned* unused, int n) {
  unsigned v = X < n ? a[X] : 0;
  for (int lanes = 16; lanes; lanes /= 2) v = 3 * v + __shfl_down_sync(~0u, v, lanes);
  if (X < n) out[X] = v;
}

KERNEL(strides, unsigned* out, const unsigned* a, const unsigned* unused, int n) {
  for (int i = X; i < 5 * n; i += gridDim.x * blockDim.x) out[i] = a[i] + blockIdx.x * threadIdx.x;
}

extern "C" __global__ void __launch_bounds__(64) bounded(unsigned* out, const unsigned* a, const unsigned* unused, int n) {
  if (X < n) out[X] = a[X] + threadIdx.x;
}

// Only some threads loop. The others, and one load, would reach beyond the arrays.
KERNEL(picky, unsigned* out, const unsigned* a, const unsigned* b, int n) {
  const int i = X;
  if (i >= n) return;
  unsigned sum = b[i];
  if (i % 3 && i < n - 2)
    for (int k = 2; k <= n; k += 3) sum = 5 * sum + a[(i + 1) * n + k - 1] + (k < 9 ? b[k * n] : b[n - k]);
  out[i] = sum + i;
}

// Whether its turns are independent follows from b.
KERNEL(shifts, unsigned* out, const unsigned* a, const unsigned* b, int n) {
  const int i = X;
  if (i >= n) return;
  const int shift = b[i] % 3, step = b[i] / 3 % 3;
  unsigned* row = out + 4 * n * i;
  row[b[i] / 9 % (4 * n)] = 7;
  for (int j = 0; j < n; j++) row[step * j + shift] = 3 * row[step * j] + a[j];
}

KERNEL(diagonal, float* out, const float* a, const float* unused, int n) {
  const int i = X;
  if (i < n)
    for (int j = i; j < n; j++) out[j * n + i] = out[i * n + j] = out[i * n + j] + a[i] - a[j];
}

KERNEL(running, float* out, const float* a, const float* unused, int n) {
  float sum = 0;
  if (X < n)
    for (int j = 0; j < n; j++) out[j * n + X] = sum += a[j];
}

KERNEL(extremes, int* least, unsigned long long* sums, const int* in, int n) {
  if (X >= n) return;
  atomicMin(least + 8 + in[X] % 8, in[X]);
  atomicAdd(sums + (in[X] & 63), in[X]);
}

KERNEL(tickets, unsigned* out, unsigned* next, const unsigned* unused, int n) { out[X] = atomicAdd(next, 1); }

KERNEL(lockstep, unsigned* out, const unsigned* a, const unsigned* unused, int n) {
  __shared__ volatile unsigned line[64];
  line[threadIdx.x] = a[X];
  out[X] = line[threadIdx.x ^ 1];
}

KERNEL(turned, float* out, const float* a, const float* unused, int n) {
  extern __shared__ float square[];
  square[threadIdx.y * 32 + threadIdx.x] = a[Y * n + X];
  __syncthreads();
  out[Y * n + X] = square[threadIdx.x * 32 + threadIdx.y];
}

KERNEL(optional, float* out, const float* a, const float* bias, bool negates, float beta, float scale) {
  float v = a[X] / scale;
  if (bias) v += bias[X];
  if (beta != 0) v += beta * out[X];
  out[X] = negates ? 1 - v : v;
}

KERNEL(totals, float* out, const float* a, const float* unused, int n) {
  const int i = X;
  if (i < n)
    for (int k = 0; k < n; k++) out[i] += a[k * n + i];
}

KERNEL(reverses, float* out, const float* a, const float* unused, int n) {
  extern __shared__ float own[];
  own[threadIdx.x] = a[X];
  __syncthreads();
  out[X] = own[blockDim.x - 1 - threadIdx.x];
}

// Holds a dozen doubles at once.
KERNEL(hoards, double* out, const double* a, const double* unused, int n) {
  double powers[12] = {a[X]}, sum = 0;
  for (int k = 1; k < 12; k++) powers[k] = powers[k - 1] * powers[0];
  for (int k = 11; k >= 0; k--) sum = sum * sum + powers[k];
  out[X] = sum;
}

// Large angles take libdevice's long way, with its carries.
KERNEL(waves, float* out, const float* a, const float* b, int n) {
  if (X < n) out[X] = sinf(a[X] * 6e4f) + float(cos(b[X] * 1e9));
}

// Clang does not find these headers' own includes by itself.
#ifdef __NVCC__
#include <cooperative_groups.h>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

KERNEL(groups, unsigned* out, const unsigned* a, const unsigned* unused, int n) {
  __shared__ unsigned own[64];
  const auto block = cooperative_groups::this_thread_block();
  own[block.thread_rank()] = X < n ? a[X] : 0;
  block.sync();
  if (X < n) out[X] = own[threadIdx.x] + 3 * own[63 - threadIdx.x];
}

KERNEL(warp_tiles, unsigned* out, const unsigned* a, const unsigned* unused, int n) {
  const auto warp = cooperative_groups::tiled_partition<32>(cooperative_groups::this_thread_block());
  const unsigned v = warp.shfl_xor(X < n ? a[X] : 0, 5) + warp.meta_group_rank();
  if (X < n) out[X] = v;
}

KERNEL(scans, unsigned* out, const unsigned* a, const unsigned* unused, int n) {
  using Scan = cub::BlockScan<unsigned, 64>;
  __shared__ Scan::TempStorage room;
  unsigned sum;
  Scan(room).InclusiveSum(X < n ? a[X] : 0, sum);
  if (X < n) out[X] = sum;
}

KERNEL(block_sums, float* singles, double* doubles, const float* a, int n) {
  const float own = X < n ? a[X] : 0;
  const float single = cub::BlockReduce<float, 64>().Sum(own);
  const double twice = cub::BlockReduce<double, 64>().Sum(own);
  if (!threadIdx.x) singles[blockIdx.x] = single, doubles[blockIdx.x] = twice;
}
#endif
