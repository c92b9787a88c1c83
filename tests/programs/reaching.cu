// Ways to index an array. Each kernel takes y, x, m and n, and x holds small numbers from zero up.
#define KERNEL(name) extern "C" __global__ void name(int* y, const int* x, int m, int n)
#define INDEX const int i = blockIdx.x * blockDim.x + threadIdx.x

struct Rank {
  int own, count;
};
struct Range {
  const Rank& rank;
  int end;
  template <class F> __device__ void each(const F& f) const { for (int j = 0; j < end; ++j) f(j); }
};
// Its result keeps the rank in memory.
__device__ inline Range range_of(const Rank& rank, int end) { return {rank, end}; }

KERNEL(copies) { INDEX; if (i < n) y[i] = x[i] + 1; }
KERNEL(next_is_tested) { INDEX; if (i + 1 < n) y[i] = x[i + 1] + 1; }
KERNEL(wide_index) { const size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x; if (i < n) y[i] = x[n - 1 - i] + 1; }
KERNEL(rows) { INDEX; if (i >= m) return; int sum = 1; for (int j = 0; j < n; ++j) sum += x[i * n + j]; y[i] = sum; }
KERNEL(strides) { for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] = x[i] + 1; }
KERNEL(tiles) { if (threadIdx.x < 4) for (int t = 0; t < n; t += 4) y[t + threadIdx.x] = x[t] + 1; }
KERNEL(triangle) { for (int i = 0; i < n; ++i) for (int j = 0; j <= i; ++j) y[i * n + j] = x[j] + 1; }
KERNEL(downwards) { for (int j = n - 1; j >= 0; --j) y[j] = x[-j] + 1; }
KERNEL(walks) { for (int j = 0; j < n; ++j, x += m) *y++ = *x + 1; }
KERNEL(second_counter) { for (int j = 0, at = 3; j < n; ++j, at += m) y[at] = x[j] + 1; }
KERNEL(tests_last) { int j = 0; do y[j] = x[2 * j] + 1; while (++j < n); }
KERNEL(leaves_early) { int j = 0; for (; j < n; ++j) if (x[j] < 0) break; y[j] = 1; }
KERNEL(divides) { INDEX; if (i < m * n) y[i % n * m + i / n] = x[i - i / n * n] + 1; }
KERNEL(clamps) { INDEX; if (i < n) y[i] = x[min(i + 1, n - 1)] + x[i > 0 ? i - 1 : 0] + 1; }
KERNEL(shifts) { INDEX; if (i < n) y[i >> 1] = x[(i << 1) | 1] + x[(i - n) >> 2] + 1; }
KERNEL(chooses) { INDEX; if (i < n) (i & 1 ? y : y + n)[i] = x[0] + 1; }
KERNEL(counts) { INDEX; if (i < n) atomicAdd(y + (x[i] & 7), __ldg(x + n) + 1); }
KERNEL(clears) { if (!threadIdx.x) memcpy(y + m, x, n * sizeof(int)), y[0] = 1; }
KERNEL(one_based) { INDEX; if (i < n) y[i + m] = x[i + 1] + 1; }
KERNEL(in_a_struct) { INDEX; Rank rank = {i, m}; if (i < n) range_of(rank, n).each([&](int j) { y[rank.own * n + j] = x[j] + 1; }); }
KERNEL(counts_wide) { long wide = blockIdx.x * 32l + threadIdx.x; for (int i = wide; wide < n; wide += gridDim.x * 32, i = wide) y[i] = x[i] + 1; }
KERNEL(gathers) { INDEX; if (i < n) y[x[i]] = 1; }
KERNEL(doubles) { for (int s = 1; s != 64; s *= 2) y[s] = x[0] + 1; }
KERNEL(wraps) { INDEX; if (i < n) y[(signed char)(i + 120)] = x[(unsigned char)(i + m * 20)] + 1; }
KERNEL(overshoots) { for (unsigned char j = 250, turns = 0; j != 5 && turns < 9; j += 3, ++turns) y[j] = x[turns] + 1; }

// Division by a factor and a shift from the host.
struct Divisor {
  unsigned factor, shift, value;
};
__device__ inline uint2 divided(unsigned number, const Divisor by) {
  const unsigned quotient = (__umulhi(number, by.factor) + number) >> by.shift;
  return {quotient, number - quotient * by.value};
}
extern "C" __global__ void scales_down(int* y, const int* x, const Divisor by, int n) {
  INDEX;
  if (i < n) y[divided(i, by).x] = x[divided(i, by).y];
}

// The same with no product where the host gives no factor, in a loop over the dimensions.
struct WideDivisor {
  unsigned long long value, factor;
  unsigned shift, carry;
};
struct Box {
  WideDivisor rows[2];
  int low[3], cells;
};
extern "C" __global__ void walks_a_box(int* y, const int* x, const Box box) {
  unsigned long long cell = blockIdx.x * 64ull + threadIdx.x;
  if (cell >= box.cells) return;
  int at[3] = {box.low[0], box.low[1], box.low[2]};
  for (int axis = 2; axis > 0; --axis) {
    const WideDivisor& by = box.rows[axis - 1];
    const unsigned long long quotient = (by.factor ? __umul64hi(cell + by.carry, by.factor) : cell) >> by.shift;
    at[axis] += quotient, cell -= quotient * by.value;
  }
  y[at[2] * 1000 + at[1]] = x[at[0] + int(cell)];
}
extern "C" __global__ void spares_one(int* y, const int* x, const Divisor by, int n) {
  INDEX;
  const int quotient = by.value == 1 ? i : __umulhi(i, by.factor) >> by.shift;
  if (i < n) y[quotient] = x[i - quotient * int(by.value)];
}
extern "C" __global__ void adds_halves(short* y, short x) {
  asm volatile("{ red.add.noftz.f16 [%0], %1; }" ::"l"(y + threadIdx.x), "h"(x) : "memory");
}
