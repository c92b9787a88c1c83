// Particles: all-pairs gravity on an array of structs.
#include "../suite.cuh"

struct Body {
  float x, y, z, mass;
};

__global__ void accelerate(const Body* bodies, float* ax, float* ay, float* az, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  ax[i] = ay[i] = az[i] = 0;
  for (int j = 0; j < n; j++) {
    float dx = bodies[j].x - bodies[i].x, dy = bodies[j].y - bodies[i].y, dz = bodies[j].z - bodies[i].z;
    float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 1e-4f), pull = bodies[j].mass * inverse * inverse * inverse;
    ax[i] += pull * dx;
    ay[i] += pull * dy;
    az[i] += pull * dz;
  }
}

int main() {
  const int n = 3000;
  Body* bodies = reinterpret_cast<Body*>(random_array<float>(4 * n));
  float *ax = random_array<float>(n), *ay = random_array<float>(n), *az = random_array<float>(n);
  for (int turn = 0; turn < 10; turn++) accelerate<<<blocks_for(n, 256), 256>>>(bodies, ax, ay, az, n);
  for (float* axis : {ax, ay, az}) print_checksum(axis, n);
}
