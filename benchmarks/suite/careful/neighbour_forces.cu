// Particles: Lennard-Jones forces over a transposed neighbour list.
#include "../suite.cuh"

__global__ void forces(const float4* __restrict__ positions, const int* __restrict__ neighbours, float4* __restrict__ result,
                       int n, int count, float cutoff_squared) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float4 own = positions[i];
  float4 force = {};
  for (int k = 0; k < count; ++k) {
    const float4 other = positions[neighbours[k * n + i]];
    const float dx = own.x - other.x, dy = own.y - other.y, dz = own.z - other.z, squared = dx * dx + dy * dy + dz * dz;
    if (squared >= cutoff_squared) continue;
    const float inverse = 1 / (squared + 0.5f), sixth = inverse * inverse * inverse, size = inverse * sixth * (48 * sixth - 24);
    force.x += size * dx;
    force.y += size * dy;
    force.z += size * dz;
  }
  result[i] = force;
}

int main() {
  const int n = 65536, count = 64;
  std::vector<int> neighbours(n * count);
  for (int k = 0; k < n * count; k++) neighbours[k] = (k % n + 1 + int(256 * uniform())) % n;
  auto *positions = reinterpret_cast<float4*>(random_array<float>(4 * n, 0, 4)), *result = reinterpret_cast<float4*>(random_array<float>(4 * n));
  int* list = on_device(neighbours);
  for (int turn = 0; turn < 30; turn++) forces<<<n / 128, 128>>>(positions, list, result, n, count, 9.0f);
  print_checksum(result, n);
}
