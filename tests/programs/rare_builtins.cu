// More families of builtins, for sm_90. Every result is independent of the order in which threads run.
#include <cooperative_groups.h>
#include <mma.h>

#include <cstring>

#include "testing.cuh"

const int n = 128, results = 128;
#define OUT(...) out[threadIdx.x * results + slot++] = (__VA_ARGS__)
#define FAMILY(name, T) extern "C" __global__ void name(T* out, const T* in)

#define ONE(f) OUT(__v##f##2(a)); OUT(__v##f##4(a));
#define TWO(f) OUT(__v##f##2(a, b)); OUT(__v##f##4(a, b));
#define SIGNS(f) TWO(f##s) TWO(f##u)
#define RELATIONS(f) TWO(f##eq) TWO(f##ne) SIGNS(f##ge) SIGNS(f##gt) SIGNS(f##le) SIGNS(f##lt)
FAMILY(packed, unsigned) {
  int slot = 0;
  const unsigned a = in[threadIdx.x] * 0x9E3779B1u, b = in[threadIdx.x + n] * 0x9E3779B1u;
  ONE(abs) ONE(absss) ONE(neg) ONE(negss) TWO(add) TWO(addss) TWO(addus) TWO(sub) TWO(subss) TWO(subus) TWO(haddu)
  SIGNS(avg) SIGNS(min) SIGNS(max) SIGNS(absdiff) SIGNS(sad) RELATIONS(cmp) RELATIONS(set)
}

struct alignas(16) Pair {
  unsigned long long low, high;
};
FAMILY(wide_atomics, unsigned long long) {
  Pair* own = reinterpret_cast<Pair*>(out + threadIdx.x * results);
  const Pair first = {in[threadIdx.x], in[threadIdx.x + n]}, second = {first.high, first.low + 1};
  own[3] = atomicExch(own, first);
  own[4] = atomicCAS(own, first, second);
  own[5] = atomicExch_block(own + 1, first);
  own[6] = atomicCAS_block(own + 1, Pair{first.low, first.high + 1}, second);
  own[7] = atomicExch_system(own + 2, second);
  own[8] = atomicCAS_system(own + 2, second, first);
}

FAMILY(c_library, float) {
  int slot = 8, bits;
  float* own = out + threadIdx.x * results;
  const float a = in[threadIdx.x];
  __builtin_memcpy(&bits, &a, sizeof a);
  __builtin_memset(own, 0x100 + threadIdx.x, 16);
  memcpy(own + 4, in, 4 * (threadIdx.x % 4));
  OUT(bits & 0xFFFF); OUT(scalblnf(a, 3)); OUT(scalblnf(a, -(1L << 40))); OUT(scalbln(double(a), 1L << 32));
}

extern "C" __global__ void __cluster_dims__(2, 1, 1) clusters(int* out, const int* in) {
  __shared__ int tile[n];
  const auto cluster = cooperative_groups::this_cluster();
  int slot = 32 * blockIdx.x;
  tile[threadIdx.x] = in[blockIdx.x * n + threadIdx.x];
  cluster.sync();
  int* other = cluster.map_shared_rank(tile, cluster.block_rank() ^ 1);
  OUT(atomicAdd(other + threadIdx.x, 5)); OUT(cluster.query_shared_rank(other)); OUT(__isClusterShared(other));
  __threadfence_cluster();
  __cluster_barrier_arrive_relaxed();
  __cluster_barrier_wait();
  cluster.sync();
  OUT(tile[threadIdx.x]); OUT(__clusterDimIsSpecified()); OUT(__clusterSizeInBlocks());
#define AXES(query) OUT(query().x); OUT(query().y); OUT(query().z);
  AXES(__clusterDim) AXES(__clusterRelativeBlockIdx) AXES(__clusterGridDimInClusters) AXES(__clusterIdx)
}

FAMILY(asynchronous_copies, int) {
  __shared__ int4 tile[n];
  int slot = 0;
  __nv_memcpy_async_shared_global_16(tile + threadIdx.x, in + 4 * threadIdx.x, 12);
  asm volatile("cp.async.wait_all;" ::: "memory");
  OUT(tile[threadIdx.x].x); OUT(tile[threadIdx.x].w); OUT(*(const int*)__nv_associate_access_property(in, 0x1000000000000000));
}

namespace wmma = nvcuda::wmma;
namespace narrow = wmma::experimental;
template <class In, int K, class Product>
__device__ void multiply(int* out, const int* in, Product product) {
  wmma::fragment<wmma::matrix_a, 8, 8, K, In, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, 8, 8, K, In, wmma::col_major> b;
  wmma::fragment<wmma::accumulator, 8, 8, K, int> c;
  wmma::load_matrix_sync(a, in, 128);
  wmma::load_matrix_sync(b, in + 256, 128);
  wmma::load_matrix_sync(c, out, 8, wmma::mem_col_major);
  product(c, a, b);
  wmma::store_matrix_sync(out + 64, c, 8, wmma::mem_row_major);
}
#define PRODUCT(f, option) [](auto& c, auto& a, auto& b) { wmma::f(c, a, b, c, option); }
FAMILY(narrow_matrices, int) {
  out += threadIdx.x / 32 * 512;
  multiply<narrow::precision::s4, 32>(out, in, PRODUCT(mma_sync, false));
  multiply<narrow::precision::u4, 32>(out + 128, in, PRODUCT(mma_sync, true));
  multiply<narrow::precision::b1, 128>(out + 256, in, PRODUCT(bmma_sync, narrow::bmmaBitOpXOR));
  multiply<narrow::precision::b1, 128>(out + 384, in, PRODUCT(bmma_sync, narrow::bmmaBitOpAND));
}

template <class T>
void run(void (*kernel)(T*, const T*), int blocks = 1) {
  T* out = filled<T>(n * results);
  kernel<<<blocks, n>>>(out, filled<T>(n * results));
  print_checksum("family", out, n * results);
}

int main() {
  run(packed);
  run(wide_atomics);
  run(c_library);
  run(clusters, 4);
  run(asynchronous_copies);
  run(narrow_matrices);
}
