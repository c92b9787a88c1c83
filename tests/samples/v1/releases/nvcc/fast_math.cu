__global__ void activate(float* y, const float* x, float power, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = powf(x[i], power) + sinf(x[i]) * expf(-x[i]) + tanhf(x[i]) / sqrtf(power);
}

__global__ void shrink(float* y, const float* x, float by) {
  const float value = x[threadIdx.x];
  y[threadIdx.x] = copysignf(fmaxf(fabsf(value) - by, 0.f), value);
}

__global__ void pull(float* force, const float* position, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  for (int j = 0; j < n; j++) {
    const float distance = position[j] - position[i];
    force[i] += distance * rsqrtf(distance * distance + 1e-3f);
  }
}

__global__ void stretch(float* y, const float* x, int factor) { y[threadIdx.x] = x[threadIdx.x] * factor; }

#ifndef TILE
#define TILE 64
#endif

__global__ void reverse(float* y, const float* x, int n) {
  extern __shared__ float staged[];
  const int i = blockIdx.x * TILE + threadIdx.x;
  staged[threadIdx.x] = x[i];
  __syncthreads();
  y[n - (blockIdx.x + 1) * TILE + threadIdx.x] = staged[TILE - 1 - threadIdx.x];
}
