// Kernels whose memory traffic the performance model samples.
#define KERNEL(name) extern "C" __global__ void name(float* out, const float* in, const int* index, int n)
#define INDEX const int i = blockIdx.x * blockDim.x + threadIdx.x

KERNEL(rows) {
  INDEX;
  for (int k = 0; k < n; k++) out[i] += in[i * n + k];
}

KERNEL(columns) {
  INDEX;
  for (int k = 0; k < n; k++) out[i] += in[k * n + i];
}

KERNEL(nests) {
  INDEX;
  for (int a = n; a > 3; a -= 3)
    for (int b = 0; b != n + i % 5; b++) out[i] += in[a * n + b];
}

KERNEL(gathers) {
  INDEX;
  for (int k = i; index[k] % 16; k++) out[i] += in[index[k] % (n * n)];
}

KERNEL(branches) {
  INDEX;
  for (float x = in[i]; x < n; x = x * 1.25f + sqrtf(x)) out[2 * i] += in[i];
}

KERNEL(transposes) {
  __shared__ float tile[32][32];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  for (int row = warp; row < 32; row += 2) tile[row][lane] = in[row * n + lane];
  __syncthreads();
  for (int row = warp; row < 32; row += 2) out[row * n + lane] = tile[lane][row];
}

KERNEL(polls) {
  while (static_cast<const volatile int*>(index)[0] != -1) out[0] += 1;
}
