// Monte Carlo: an Asian option's paths, with the generator in registers.
#include "../suite.cuh"

__device__ __forceinline__ float draw(unsigned& state) {
  state ^= state << 13, state ^= state >> 17, state ^= state << 5;
  return ((state >> 8) + 1) * (1.0f / 16777218);
}

__global__ void price(float* __restrict__ payoffs, int paths, int steps, float drift, float volatility, float strike) {
  const int path = blockIdx.x * blockDim.x + threadIdx.x;
  if (path >= paths) return;
  unsigned state = path * 2654435761u + 1;
  float spot = 100, sum = 0;
  for (int step = 0; step < steps; ++step) {
    const float radius = sqrtf(-2 * __logf(draw(state)));
    spot *= __expf(drift + volatility * radius * __cosf(6.2831853f * draw(state)));
    sum += spot;
  }
  payoffs[path] = fmaxf(sum / steps - strike, 0);
}

int main() {
  const int paths = 1 << 19;
  float* payoffs = random_array<float>(paths);
  for (int quote = 0; quote < 20; quote++) price<<<paths / 256, 256>>>(payoffs, paths, 100, 1e-4f, 0.02f, 90.0f + quote);
  print_checksum(payoffs, paths);
}
