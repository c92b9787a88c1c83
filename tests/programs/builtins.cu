// One kernel for each family of builtins. Every result is independent of the order in which threads run.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#include <cassert>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>

#include "testing.cuh"

const int n = 128, results = 128;
#define OUT(...) out[threadIdx.x * results + slot++] = (__VA_ARGS__)
#define FAMILY(name, T) __global__ void name(T* out, const T* in)
#define INPUTS int slot = 0; const auto a = in[threadIdx.x], b = in[threadIdx.x + n], c = in[threadIdx.x + 2 * n]; (void)b, (void)c

#define MATH(f)                                                                                                     \
  OUT(sin##f(a)); OUT(cos##f(b)); OUT(tan##f(c)); OUT(asin##f(a / 8)); OUT(acos##f(b / 8)); OUT(atan##f(c));        \
  OUT(atan2##f(a, b)); OUT(sinh##f(a)); OUT(cosh##f(b)); OUT(tanh##f(c)); OUT(asinh##f(a)); OUT(exp##f(a));         \
  OUT(exp2##f(b)); OUT(exp10##f(c)); OUT(expm1##f(a)); OUT(log##f(a)); OUT(log2##f(b)); OUT(log10##f(c));           \
  OUT(log1p##f(a)); OUT(pow##f(a, b)); OUT(sqrt##f(a)); OUT(rsqrt##f(b)); OUT(cbrt##f(c)); OUT(hypot##f(a, b));     \
  OUT(erf##f(a)); OUT(erfc##f(b)); OUT(lgamma##f(c)); OUT(tgamma##f(a)); OUT(fmod##f(a, b)); OUT(floor##f(a));      \
  OUT(ceil##f(b)); OUT(round##f(c)); OUT(rint##f(a)); OUT(trunc##f(b)); OUT(fabs##f(a - b)); OUT(fmin##f(a, b));    \
  OUT(fmax##f(b, c)); OUT(fma##f(a, b, c)); OUT(copysign##f(a, b - c)); OUT(ldexp##f(a, 3)); OUT(sinpi##f(a));      \
  OUT(normcdf##f(a)); OUT(isnan(a) + 2 * isinf(b) + 4 * isfinite(c) + 8 * signbit(a - b)); OUT(lround##f(a));
FAMILY(math_single, float) { INPUTS; MATH(f) }
FAMILY(math_double, double) { INPUTS; MATH() }
FAMILY(arithmetic, float) {
  INPUTS;
  OUT(a * b + c); OUT(a - b * in[0]); OUT(in[1] * c - a); OUT(a / b); OUT(1 / c); OUT(b / 3); OUT(1 / sqrtf(a));
  OUT(a * in[2] + b * in[3]); OUT(a * in[4] - c * in[5]); OUT(c / a + b); OUT(a * 1e-38f * 0.125f); OUT(int(a * 100));
}
FAMILY(intrinsics, float) {
  INPUTS;
  OUT(__expf(a)); OUT(__logf(b)); OUT(__sinf(c)); OUT(__powf(a, b)); OUT(__fdividef(a, b)); OUT(__saturatef(a - b));
  OUT(__fadd_rn(__fmul_rn(a, b), c)); OUT(__fmaf_rz(a, b, c)); OUT(__frcp_rd(a)); OUT(__fsqrt_ru(b));
  OUT(__int_as_float(__float_as_int(a) + 1)); OUT(__float2int_rn(a)); OUT(__double2float_rd(__dmul_rn(a, b)));
}
FAMILY(integers, int) {
  INPUTS;
  OUT(min(a, b)); OUT(max(unsigned(a - b), unsigned(c))); OUT(abs(a - b)); OUT(llabs(a - 5LL * b)); OUT(__clz(a));
  OUT(__popc(b)); OUT(__ffs(c)); OUT(__brev(a)); OUT(__byte_perm(a, b, c)); OUT(__umulhi(a << 20, b << 20));
  OUT(__mul24(a, b)); OUT(__sad(a, b, c)); OUT(__funnelshift_l(a, b, c)); OUT(__dp4a(a, b, c)); OUT(__popcll(a * 77777777777LL));
  OUT(__hadd(a, b)); OUT(__isGlobal(in)); OUT(warpSize);
}
#define ATOMICS(scope)                                                                                               \
  {                                                                                                                  \
    int* i = out + 32 * slot++; auto* u = (unsigned*)i + 8; auto* l = (unsigned long long*)i + 8; auto* s = (long long*)l; \
    atomicAdd##scope(i, a); atomicSub##scope(i + 1, a); atomicMin##scope(i + 2, a - b); atomicMax##scope(i + 3, a - b);    \
    atomicAnd##scope(i + 4, a | 5); atomicOr##scope(i + 5, a); atomicXor##scope(i + 6, a); atomicExch##scope(i + 7, 9);    \
    atomicMin##scope(u, unsigned(a - b)); atomicMax##scope(u + 1, unsigned(a - b)); atomicInc##scope(u + 2, 50);     \
    atomicDec##scope(u + 3, 50); atomicCAS##scope(u + 4, unsigned(in[0]), 7u); atomicAdd##scope(l, 1ull << 33);      \
    atomicMax##scope(l + 1, (unsigned long long)(a - b)); atomicMin##scope(s + 2, (long long)(a - b));               \
    atomicXor##scope(l + 3, (unsigned long long)a << 30); atomicExch##scope(l + 4, 3ull);                            \
    out[1000 + slot * n + threadIdx.x] = atomicCAS##scope(out + 2000 + threadIdx.x, out[2000 + threadIdx.x], b);     \
  }
FAMILY(atomics_integer, int) { INPUTS; ATOMICS() ATOMICS(_block) ATOMICS(_system) }
FAMILY(atomics_floating, float) {
  INPUTS;
  float* own = out + threadIdx.x * results;
  slot = 16;
  OUT(atomicAdd(own, a)); OUT(atomicAdd_block(own + 1, b)); OUT(atomicAdd_system(own + 2, c)); OUT(atomicExch(own + 3, a));
  OUT(atomicAdd(reinterpret_cast<double*>(own + 4), 1e3 * a)); OUT(atomicAdd(reinterpret_cast<__half*>(own + 6), __half(a)));
  OUT(atomicCAS(reinterpret_cast<unsigned short*>(own + 7), (unsigned short)0, (unsigned short)1));
#if __CUDA_ARCH__ >= 900
  OUT(atomicAdd(reinterpret_cast<float2*>(own + 8), make_float2(a, b)).y);
  OUT(atomicAdd(reinterpret_cast<float4*>(own + 12), make_float4(a, b, c, a)).z);
#endif
}
FAMILY(warp, int) {
  INPUTS;
  int same;
  OUT(__shfl_sync(~0u, a, 3)); OUT(__shfl_up_sync(~0u, a, 2)); OUT(__shfl_down_sync(~0u, a, 5, 16)); OUT(__shfl_xor_sync(~0u, a, 9));
  OUT(int(__shfl_down_sync(~0u, a * 0.5, 1))); OUT(__ballot_sync(~0u, a & 1)); OUT(__any_sync(~0u, a < 20));
  OUT(__all_sync(~0u, a > 20)); OUT(__uni_sync(~0u, a > 10)); OUT(__match_any_sync(~0u, a & 3));
  OUT(__match_any_sync(~0u, (long long)(a & 3) << 40)); OUT(__match_all_sync(~0u, threadIdx.x / 32, &same) + same);
#if __CUDA_ARCH__ >= 800
  OUT(__reduce_add_sync(~0u, a)); OUT(__reduce_min_sync(~0u, a - b)); OUT(__reduce_max_sync(~0u, unsigned(a - b)));
  OUT(__reduce_xor_sync(~0u, unsigned(a)));
#endif
  const int chosen = a & 1 ? b : in[b % n] * 3;
  __syncwarp();
  OUT(__shfl_xor_sync(~0u, chosen, 1));
}
FAMILY(barriers, int) {
  INPUTS;
  __shared__ int tile[n];
  tile[threadIdx.x] = a;
  __syncthreads();
  OUT(tile[n - 1 - threadIdx.x]); OUT(__syncthreads_count(a & 1)); OUT(__syncthreads_and(a > 5)); OUT(__syncthreads_or(a > 990));
  __threadfence_block(); __threadfence(); __threadfence_system(); __nanosleep(1);
  OUT(__ldg(in + a % n));
  int sum;
  asm("add.s32 %0, %1, %2;" : "=r"(sum) : "r"(b), "r"(c));
  OUT(sum);
}
FAMILY(halves, float) {
  INPUTS;
  const __half h = a, g = b;
  const __nv_bfloat16 p = a, q = c;
  OUT(__hfma(h, g, h)); OUT(h / g); OUT(hexp(h)); OUT(hsqrt(g)); OUT(__high2float(__hmul2(__half2(h, g), __half2(g, g))));
  OUT(__hfma(p, q, p)); OUT(__hmax(p, q)); OUT(float(p < q));
}
FAMILY(groups, int) {
  namespace cg = cooperative_groups;
  INPUTS;
  const auto block = cg::this_thread_block();
  const auto tile = cg::tiled_partition<16>(block);
  OUT(tile.shfl_down(a, 1)); OUT(cg::reduce(tile, a, cg::plus<int>())); OUT(tile.ballot(a & 1)); OUT(block.thread_rank());
  block.sync();
}
FAMILY(messages, int) {
  INPUTS;
  assert(a >= 0);
  OUT(threadIdx.x ? a : printf("%d %.2f %s\n", a, b / 4.0, "text"));
}
FAMILY(block_primitives, int) {
  int keys[2] = {in[threadIdx.x], in[threadIdx.x + n]}, slot = 0, sum;
  __shared__ cub::BlockRadixSort<int, n, 2>::TempStorage sorting;
  __shared__ cub::BlockScan<int, n>::TempStorage scanning;
  cub::BlockRadixSort<int, n, 2>(sorting).Sort(keys);
  cub::BlockScan<int, n>(scanning).InclusiveSum(keys[0], sum);
  OUT(keys[1]); OUT(sum);
}

namespace wmma = nvcuda::wmma;
template <class In, class Stored, class Sum, int M, int N, int K, class LayoutA, class LayoutB>
__device__ void multiply(float*& out, const float* in) {
  __shared__ __align__(32) Stored tile[32 * 32];
  for (int index = threadIdx.x; index < 32 * 32; index += n) tile[index] = Stored(in[index]);
  __syncthreads();
  wmma::fragment<wmma::matrix_a, M, N, K, In, LayoutA> a;
  wmma::fragment<wmma::matrix_b, M, N, K, In, LayoutB> b;
  wmma::fragment<wmma::accumulator, M, N, K, Sum> c;
  Sum* result = reinterpret_cast<Sum*>(out);
  if (threadIdx.x < 32) {
    wmma::load_matrix_sync(a, tile, 32);
    wmma::load_matrix_sync(b, tile, 32);
    wmma::load_matrix_sync(c, result, 32, wmma::mem_col_major);
    wmma::mma_sync(c, a, b, c);
    wmma::store_matrix_sync(result, c, 32, wmma::mem_row_major);
  }
  __syncthreads();
  out += 1024;
}
FAMILY(matrices, float) {
  using Row = wmma::row_major;
  using Column = wmma::col_major;
  multiply<half, half, float, 16, 16, 16, Row, Column>(out, in);
  multiply<half, half, half, 32, 8, 16, Column, Row>(out, in);
  multiply<signed char, signed char, int, 16, 16, 16, Row, Column>(out, in);
  multiply<unsigned char, unsigned char, int, 8, 32, 16, Row, Row>(out, in);
#if __CUDA_ARCH__ >= 800
  multiply<__nv_bfloat16, __nv_bfloat16, float, 16, 16, 16, Column, Column>(out, in);
  multiply<__nv_bfloat16, __nv_bfloat16, float, 32, 8, 16, Row, Row>(out, in);
  multiply<__nv_bfloat16, __nv_bfloat16, float, 8, 32, 16, Column, Row>(out, in);
  multiply<wmma::precision::tf32, float, float, 16, 16, 8, Row, Column>(out, in);
  multiply<double, double, double, 8, 8, 4, Row, Column>(out, in);
#endif
}

template <class T>
void run(void (*kernel)(T*, const T*)) {
  T* out = filled<T>(n * results);
  kernel<<<1, n>>>(out, filled<T>(n * results));
  print_checksum("family", out, n * results);
}

int main() {
  for (auto kernel : {math_single, arithmetic, intrinsics, atomics_floating, halves, matrices}) run(kernel);
  for (auto kernel : {integers, atomics_integer, warp, barriers, groups, messages, block_primitives}) run(kernel);
  run(math_double);
}
