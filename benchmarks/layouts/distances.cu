// Squared distances between two sets of points. Both tiles hold a point a row, so one is read down its columns.
#include "../suite/suite.cuh"

constexpr int kTile = 32;

__global__ void distances(float* out, const float* first, const float* second, int count, int dimensions) {
  __shared__ float mine[kTile][kTile], theirs[kTile][kTile];
  const int x = threadIdx.x, y = threadIdx.y;
  float sum = 0;
  for (int start = 0; start < dimensions; start += kTile) {
    mine[y][x] = first[(blockIdx.y * kTile + y) * dimensions + start + x];
    theirs[y][x] = second[(blockIdx.x * kTile + y) * dimensions + start + x];
    __syncthreads();
    for (int k = 0; k < kTile; k++) {
      const float difference = mine[y][k] - theirs[x][k];
      sum += difference * difference;
    }
    __syncthreads();
  }
  out[(blockIdx.y * kTile + y) * count + blockIdx.x * kTile + x] = sum;
}

int main() {
  const int count = 1024, dimensions = 128;
  float *first = random_array<float>(count * dimensions), *second = random_array<float>(count * dimensions);
  float* out = random_array<float>(count * count);
  const dim3 grid(count / kTile, count / kTile), block(kTile, kTile);
  for (int turn = 0; turn < 20; turn++) distances<<<grid, block>>>(out, first, second, count, dimensions);
  print_checksum(out, count * count);
}
