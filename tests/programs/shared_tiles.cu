// Kernels for shared-memory layouts. Each takes a result and an input of 32 KiB.
#include <cuda_fp16.h>
#include <cuda_pipeline_primitives.h>
#include <mma.h>
#define KERNEL extern "C" __global__ void
#define X int(threadIdx.x)
#define Y int(threadIdx.y)

// Each of these stores a row and loads a column.
template <class T, int N>
__device__ void turn(T* out, const T* in, T (&tile)[N][N]) {
  tile[Y][X] = in[Y * N + X];
  __syncthreads();
  out[Y * N + X] = tile[X][Y];
}
KERNEL floats_32(float* out, const float* in) { __shared__ float tile[32][32]; turn(out, in, tile); }
KERNEL floats_16(float* out, const float* in) { __shared__ float tile[16][16]; turn(out, in, tile); }
KERNEL doubles_32(double* out, const double* in) { __shared__ double tile[32][32]; turn(out, in, tile); }
KERNEL padded(float* out, const float* in) { __shared__ float tile[33][33]; turn(out, in, tile); }
KERNEL halves_64(uint4* out, const uint4* in) {
  __shared__ __align__(16) __half tile[64][64];
  const int t = Y * 32 + X;
  *reinterpret_cast<uint4*>(&tile[t / 8][t % 8 * 8]) = in[t];
  __syncthreads();
  out[t] = *reinterpret_cast<uint4*>(&tile[t % 64][t / 64 * 8]);
}

// Blocks of 32 by 4 from here on.
#define FILL(tile, count) \
  for (int i = Y * 32 + X; i < count; i += 128) reinterpret_cast<int*>(tile)[i] = in[i]; \
  __syncthreads()

KERNEL walking(int* out, const int* in) {
  __shared__ int tile[32][24];
  FILL(tile, 32 * 24);
  int sum = 0;
  for (const int *p = tile[X] + Y, *end = tile[X] + 4 + (in[0] & 15); p < end; p += 2) sum = 3 * sum + *p;
  const int* chosen = in[X] & 1 ? &tile[X][1] : &tile[Y][X % 24];
  out[Y * 32 + X] = sum + *chosen;
}

KERNEL backwards(int* out, const int* in) {
  __shared__ int tile[2][17][24];
  FILL(tile, 2 * 17 * 24);
  const int* row = tile[1][X / 2];
  out[Y * 32 + X] = row[-1] + 3 * row[Y - 2 * X] + 5 * row[X] + 7 * tile[0][16][23];
}

struct Triple { int a, b, c; };
KERNEL records(int* out, const int* in) {
  __shared__ int4 wide[32][8];
  __shared__ Triple triples[128];
  FILL(wide, 1024);
  triples[Y * 32 + X] = reinterpret_cast<const Triple*>(in)[X * 4 + Y];
  __syncthreads();
  reinterpret_cast<int4*>(out)[Y * 32 + X] = wide[X][Y];
  reinterpret_cast<Triple*>(out + 512)[Y * 32 + X] = triples[X * 4 + Y];
  out[1024 + Y * 32 + X] = wide[X][7 - Y].z + reinterpret_cast<short*>(wide[X])[Y];
}

KERNEL counting(int* out, const int* in) {
  __shared__ unsigned long long counts[32][16];
  FILL(counts, 1024);
  atomicAdd(&counts[X][Y & 1], in[X + Y]);
  __syncthreads();
  out[Y * 32 + X] = *static_cast<volatile unsigned long long*>(&counts[X][Y]) >> 8;
}

KERNEL switching(int* out, const int* in) {
  __shared__ int tile[32][32];
  FILL(tile, 1024);
  switch (Y) {
    case 0: out[X] = tile[X][0] / (in[0] | 1); break;
    case 1: out[32 + X] = tile[X / 2][X & 1] % (in[0] | 1); break;
    case 3: for (int i = 0; i < X % 5; i++) if (i != 2) out[96 + X] ^= tile[X][i]; break;
  }
}

KERNEL strided(int* out, const int* in, int stride) {
  __shared__ int tile[1024];
  FILL(tile, 1024);
  out[Y * 32 + X] = tile[X * stride + Y];
}

KERNEL gathering(int* out, const int* in) {
  __shared__ int tile[1024];
  FILL(tile, 1024);
  out[Y * 32 + X] = tile[in[X] & 31 * 32];
}

// These must keep their layouts.
__device__ __noinline__ int column(const int* tile) { return tile[32 * threadIdx.x]; }
KERNEL passed(int* out, const int* in) { __shared__ int tile[1024]; FILL(tile, 1024); out[X] = column(tile); }
KERNEL stored(int** out, const int* in) { __shared__ int tile[1024]; FILL(tile, 1024); out[X] = tile + 32 * X; }
KERNEL assembly(int* out, const int* in) {
  __shared__ int tile[1024];
  FILL(tile, 1024);
  asm volatile("ld.shared.b32 %0, [%1];" : "=r"(out[X]) : "r"(unsigned(__cvta_generic_to_shared(tile)) + 128 * X));
}
KERNEL tensor(float* out, const int* in) {
  using namespace nvcuda::wmma;
  __shared__ __align__(32) float tile[16][32];
  FILL(tile, 512);
  fragment<accumulator, 16, 16, 16, float> sums;
  load_matrix_sync(sums, &tile[0][0], 32, mem_row_major);
  store_matrix_sync(out, sums, 16, mem_row_major);
}
KERNEL copied(int* out, const int* in) {
  __shared__ int tile[1024];
  __pipeline_memcpy_async(tile + 32 * X, in + X, 4);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  out[X] = tile[32 * X];
}
KERNEL dynamic(int* out, const int* in) { extern __shared__ int tile[]; FILL(tile, 1024); out[X] = tile[32 * X]; }
KERNEL either_one(int* out, const int* in) {
  __shared__ int tile[1024];
  FILL(tile, 1024);
  out[X] = (in[0] ? tile : in)[32 * X];
}
