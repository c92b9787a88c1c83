// Stencil: explicit heat diffusion in a box.
#include "../suite.cuh"

__global__ void diffuse(const float* old, float* next, int nx, int ny, int nz, float rate) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  int z = blockIdx.z * blockDim.z + threadIdx.z;
  if (x < 1 || y < 1 || z < 1 || x >= nx - 1 || y >= ny - 1 || z >= nz - 1) return;
  int i = (z * ny + y) * nx + x;
  next[i] = old[i] + rate * (old[i - 1] + old[i + 1] + old[i - nx] + old[i + nx] + old[i - nx * ny] + old[i + nx * ny] - 6 * old[i]);
}

int main() {
  const int n = 160;
  float* fields[] = {random_array<float>(n * n * n), random_array<float>(n * n * n)};
  for (int step = 0; step < 50; step++)
    diffuse<<<dim3(n / 8, n / 8, n / 8), dim3(8, 8, 8)>>>(fields[step % 2], fields[1 - step % 2], n, n, n, 0.1f);
  print_checksum(fields[0], n * n * n);
}
