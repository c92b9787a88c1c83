// Monte Carlo: particles scattering through a slab, with each generator's state in global memory.
#include "../suite.cuh"

__device__ float draw(unsigned long long* state) {
  *state = *state * 6364136223846793005ull + 1442695040888963407ull;
  return ((*state >> 40) + 1) / 16777218.0f;
}

__global__ void transport(unsigned long long* states, float* escaped, int n, int histories, float thickness, float albedo) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  for (int history = 0; history < histories; history++) {
    float depth = 0, direction = 1, weight = 1;
    for (int collision = 0; collision < 50 && depth >= 0 && depth < thickness; collision++) {
      depth -= direction * logf(draw(&states[i]));
      direction = 2 * draw(&states[i]) - 1;
      weight *= albedo;
    }
    if (depth >= thickness) escaped[i] += weight;
  }
}

int main() {
  const int n = 200000;
  auto* states = random_array<unsigned long long>(n, 0, 1e18);
  float* escaped = random_array<float>(n, 0, 0);
  for (int batch = 0; batch < 10; batch++) transport<<<blocks_for(n, 128), 128>>>(states, escaped, n, 16, 3.0f, 0.9f);
  print_checksum(escaped, n);
}
