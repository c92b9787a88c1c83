#include <cassert>
#include <cstdio>

__constant__ float weights[3] = {0.25f, 0.5f, 0.25f};
__device__ unsigned overflows;

__global__ void product(float* c, const float* a, const float* b, int n) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < n && y < n)
    for (int k = 0; k < n; k++) c[y * n + x] += a[y * n + k] * b[k * n + x];
}

// Its products have several uses and lie across a branch, so the fusion modes differ on it.
__global__ void mix(float* y, const float* x, float a, float b, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float shared = a * x[i], late = b * x[i + 2];
  float sum = shared + b * x[i + 1];
  for (int k = 0; k < 3; k++) sum += weights[k] * x[i + k] + a * b;
  if (i < n) y[i] = late + sum;
  y[i + n] = shared;
}

__global__ void smooth(float* out, const float* in) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = weights[0] * in[i] + weights[1] * in[i + 1] + weights[2] * in[i + 2];
}

__global__ void waves(float* y, const float* x, float power, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = copysignf(powf(fabsf(x[i]), power), x[i]) + sinf(x[i]) * expf(-x[i]) + tanhf(x[i]) / sqrtf(power);
}

__global__ void decay(double* y, const double* x, double rate, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = copysign(exp(-rate * x[i]), x[i]) * cos(x[i]) + log(fabs(x[i])) / sqrt(rate);
}

__global__ void scale(float* y, const float* x, int factor) { y[threadIdx.x] = x[threadIdx.x] * factor; }

__global__ void gather(float* y, const float* x, const int* index, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  assert(index[i] < n);
  y[i] = x[index[i]];
}

__global__ void complain(const float* x, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n && x[i] < 0) printf("x[%d] is %f\n", i, x[i]);
}

struct Link {
  const Link* next;
  float value;
};

__global__ void chase(float* sums, const Link* const* heads, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n)
    for (const Link* link = heads[i]; link; link = link->next) sums[i] += link->value;
}

__global__ void sparse(float* y, const float* values, const int* columns, const int* starts, const float* x) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  for (int k = starts[row]; k < starts[row + 1]; k++) y[row] += values[k] * x[columns[k]];
}

struct Field {
  float* next;
  const float* now;
  int width;
  short steps;
  float rate;
};

__global__ void relax(Field field, long long n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n)
    for (int step = 0; step < field.steps; step++) field.next[i] += field.rate * field.now[i + step * field.width];
}

__global__ void histogram(unsigned* bins, const unsigned char* text, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n && atomicAdd(&bins[text[i]], 1) == ~0u) atomicAdd(&overflows, 1);
}

template <typename T>
__global__ void total(T* sums, const T* x) {
  T sum = x[blockIdx.x * blockDim.x + threadIdx.x];
  for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}
template __global__ void total(double*, const double*);

__global__ void transpose(float* out, const float* in, int n) {
  __shared__ float tile[32][32];
  const int left = blockIdx.x * 32, top = blockIdx.y * 32, x = threadIdx.x, y = threadIdx.y;
  for (int j = 0; j < 32; j += 8) tile[y + j][x] = in[(top + y + j) * n + left + x];
  __syncthreads();
  for (int j = 0; j < 32; j += 8) out[(left + y + j) * n + top + x] = tile[x][y + j];
}

// It has no entry, and its name is an opcode that its neighbour uses.
extern "C" __global__ void add(int* y, const int* x) { y[threadIdx.x] += x[threadIdx.x]; }

extern "C" __global__ void shift(int* y, const int* x, int by) { y[threadIdx.x] = x[threadIdx.x] + by; }
