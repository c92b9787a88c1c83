// Kernels for the CPU executor's own tests, and one for each family of builtins. It includes no heavy header.
#include <cassert>
#include <cstdio>

#define TID threadIdx.x
#define KERNEL extern "C" __global__ void

KERNEL places(int* out) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[block * blockDim.x * blockDim.y * blockDim.z + thread] = 1000 * block + thread;
}

struct Node { Node* next; long long value; };
struct Walk { char flip; Node* head; int steps[3]; long long* out; };
__constant__ int weights[4];
__device__ int visits;
__device__ __noinline__ long long sum_from(const Node* node) { return node ? 2 * sum_from(node->next) + node->value : 0; }
KERNEL walks(Walk walk, bool doubles, short offset) {
  // Each thread changes its own copy of the struct.
  walk.steps[TID % 3] += TID;
  const long long sum = sum_from(walk.head) * weights[TID] + walk.steps[0] + walk.steps[1] + walk.steps[2];
  walk.out[TID] = (walk.flip ? -sum : sum) * (doubles ? 2 : 1) + offset;
  atomicAdd(&visits, 1);
}

// Strictly a race, but a common one: lanes read what higher lanes write in the same step.
KERNEL halves(int* out, const int* in) {
  __shared__ int sums[64];
  sums[TID] = in[TID], sums[TID + 32] = in[TID + 32];
  __syncthreads();
  for (int distance = 16; distance; distance /= 2) {
    sums[TID] += sums[TID + distance];
    if (in[0]) __syncwarp();
    else __syncthreads();
  }
  if (!TID) *out = sums[0];
}

KERNEL reverses(int* out, const int* in, int active) {
  __shared__ int first[96];
  extern __shared__ int second[];
  if (TID >= active) return;
  first[TID] = in[blockIdx.x * active + TID];
  second[TID] = 100 * first[TID];
  __syncthreads();
  out[blockIdx.x * active + TID] = first[active - 1 - TID] + second[(TID + 1) % active];
}

KERNEL trusts_lock_step(int* out, const int* in) {
  __shared__ volatile int sums[32];
  sums[TID] = in[TID];
  for (int step = 16; step; step /= 2) if (TID < step) sums[TID] += sums[TID + step];
  if (!TID) *out = sums[0];
}

KERNEL misbehaves(int* out, int how) {
  if (how == 1) out[1 << 28] = 1;
  if (how == 2) out[70] = 1;
  if (how == 3) while (!atomicAdd(out, 0)) {}
  if (how == 4) { if (TID) __syncthreads(); else __syncwarp(); }
  if (how == 5) __trap();
  assert(how != 6);
  out[TID] = 5 + printf("%d is 100%% %s\n", how, "fine");
}

KERNEL uses_the_unknown(unsigned* out) {
  asm volatile("lop3.b32 %0, %1, %1, %1, 0x96;" : "=r"(out[0]) : "r"(out[1]));
  asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%2}, {%2,%2};"
               : "=r"(out[2]), "=r"(out[3]) : "r"(out[4]));
  out[5] = clock64();
}

KERNEL traced(float* out, const float* in, int rounds) {
  __shared__ float tile[64][33];
  float own[16];
  for (int round = 0; round < rounds; round++) {
    if ((TID + round) % 2) own[round] = in[round * 64 + TID];
    if (round > TID) break;
  }
  tile[TID][1] = own[1 - TID % 2] * weights[rounds % 4];
  __syncthreads();
  out[blockIdx.x * 64 + TID] = tile[63 - TID][1];
}

// Each result is a row of `out`, and `a`, `b` and `c` are rows of `in`.
const int n = 64;
#define OUT(...) out[n * slot++ + TID] = (__VA_ARGS__);
#define FAMILY(name, T) KERNEL name(T* out, const T* in)
#define INPUTS int slot = 0; const auto a = in[TID], b = in[TID + n], c = in[TID + 2 * n]; (void)b, (void)c;

#define MATH(f) \
  OUT(sin##f(a)) OUT(cos##f(b * 1e12f)) OUT(atan2##f(a, b)) OUT(exp##f(a)) OUT(log##f(a)) OUT(pow##f(a, b)) OUT(rsqrt##f(b)) \
  OUT(sqrt##f(a)) OUT(fmod##f(a, b)) OUT(floor##f(a)) OUT(ceil##f(b)) OUT(rint##f(c)) OUT(trunc##f(b)) OUT(fmin##f(a, b)) OUT(fabs##f(a - b))
FAMILY(math_single, float) { INPUTS MATH(f) }
FAMILY(math_double, double) { INPUTS MATH() }

#define ROUNDED(m) OUT(__fadd_##m(a, b)) OUT(__fsub_##m(a, b)) OUT(__fmul_##m(a, b)) OUT(__fdiv_##m(a, b)) OUT(__fmaf_##m(a, b, c)) \
  OUT(__double2float_##m(double(a) * b)) OUT(__uint2float_##m(__float_as_uint(a))) OUT(__float2int_##m(a))
FAMILY(roundings, float) { INPUTS ROUNDED(rn) ROUNDED(rz) ROUNDED(ru) ROUNDED(rd) }
FAMILY(intrinsics, float) {
  INPUTS OUT(__expf(a)) OUT(__logf(b)) OUT(__sinf(c)) OUT(__fdividef(a, b)) OUT(__saturatef(a - b))
}
FAMILY(denormals, float) { INPUTS OUT(a * b) OUT(c + c) OUT(c > 0) OUT(a / b) }
FAMILY(integers, int) {
  INPUTS
  OUT(min(a, b)) OUT(max(unsigned(a), unsigned(c))) OUT(__clz(a)) OUT(__popc(b)) OUT(__ffs(c)) OUT(__brev(a))
  OUT(__byte_perm(a, b, 0x7052)) OUT(__umulhi(a, b)) OUT(__mulhi(a, b)) OUT(__mul24(a, b)) OUT(__sad(a, b, c))
  OUT(__funnelshift_l(a, b, c)) OUT(__dp4a(a, b, c)) OUT(__ldg(in + (a & 63))) OUT(warpSize)
}
#define ATOMICS(scope) { \
    int* i = out + 16 * slot++; auto* u = (unsigned*)i; \
    atomicAdd##scope(i, a); atomicMin##scope(i + 1, a); atomicMax##scope(i + 2, a); atomicMin##scope(u + 3, a); \
    atomicMax##scope(u + 4, a); atomicAnd##scope(i + 5, a | 5); atomicOr##scope(i + 6, a & 0xf0f); atomicXor##scope(i + 7, a); \
    atomicExch##scope(i + 8, 9); atomicInc##scope(u + 9, 50); atomicDec##scope(u + 10, 50); atomicCAS##scope(i + 11, 1, TID ? 1 : 7); \
    atomicAdd##scope((unsigned long long*)(i + 12), 1ull << 27); atomicAdd##scope((float*)(i + 14), 0.5f); }
FAMILY(atomics, int) { INPUTS ATOMICS() ATOMICS(_block) ATOMICS(_system) }
FAMILY(vector_atomics, float) {
  INPUTS
  const float4 old = atomicAdd(reinterpret_cast<float4*>(out) + TID, make_float4(a, b, c, 5));
  atomicAdd(reinterpret_cast<float2*>(out + 4 * n) + TID, make_float2(old.w, a));
}
FAMILY(warp, int) {
  INPUTS
  int same;
  OUT(__shfl_sync(~0u, a, 3, 8)) OUT(__shfl_up_sync(~0u, a, 2)) OUT(__shfl_down_sync(~0u, a, 5, 16)) OUT(__shfl_xor_sync(~0u, a, 9))
  OUT(__ballot_sync(~0u, a & 1)) OUT(__any_sync(~0u, TID == 40)) OUT(__all_sync(~0u, TID != 3)) OUT(__uni_sync(~0u, TID < 35))
  OUT(__match_any_sync(~0u, a & 3)) OUT(__match_any_sync(~0u, (long long)(a & 3) << 40))
  OUT(__match_all_sync(~0u, TID / 40, &same)) OUT(same)
  OUT(__reduce_add_sync(~0u, a)) OUT(__reduce_min_sync(~0u, a)) OUT(__reduce_max_sync(~0u, unsigned(a)))
  // The halves of a warp go separate ways, and one comes back to wait while the other is still busy.
  int half = b;
  if (TID & 16) half = __reduce_add_sync(0xffff0000, __shfl_xor_sync(0xffff0000, a, 1));
  OUT(__shfl_xor_sync(~0u, half, 16))
}
FAMILY(barriers, int) {
  INPUTS
  __shared__ int tile[n];
  tile[TID] = a;
  __syncthreads();
  OUT(tile[n - 1 - TID]) OUT(__syncthreads_count(a & 1)) OUT(__syncthreads_and(TID != 50)) OUT(__syncthreads_and(TID < n))
  OUT(__syncthreads_or(TID == 50)) OUT(__syncthreads_or(TID > n))
  __threadfence_block(); __threadfence(); __threadfence_system(); __syncwarp();
  OUT(__isShared(a & 1 ? tile : in)) OUT(__isGlobal(a & 1 ? tile : in))
}
