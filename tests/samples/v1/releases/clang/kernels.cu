__global__ void product(float* c, const float* a, const float* b, int n) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < n && y < n)
    for (int k = 0; k < n; k++) c[y * n + x] += a[y * n + k] * b[k * n + x];
}

__global__ void waves(float* y, const float* x, float power, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = copysignf(powf(fabsf(x[i]), power), x[i]) + sinf(x[i]) * expf(-x[i]) + tanhf(x[i]) / sqrtf(power);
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

__global__ void transpose(float* out, const float* in, int n) {
  __shared__ float tile[32][32];
  const int left = blockIdx.x * 32, top = blockIdx.y * 32, x = threadIdx.x, y = threadIdx.y;
  for (int j = 0; j < 32; j += 8) tile[y + j][x] = in[(top + y + j) * n + left + x];
  __syncthreads();
  for (int j = 0; j < 32; j += 8) out[(left + y + j) * n + top + x] = tile[x][y + j];
}
