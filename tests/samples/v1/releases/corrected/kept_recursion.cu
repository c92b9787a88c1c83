#include <cstdio>
#include <vector>

__device__ int find_root(const int *parent, int node) {
  return parent[node] == node ? node : find_root(parent, parent[node]);
}

__global__ void label(const int *parent, int *root, int node) { *root = find_root(parent, node); }

int main() {
  const int n = 100000;
  std::vector<int> chain(n);
  for (int i = 1; i < n; ++i) chain[i] = i - 1;
  int *parent, *root, result = -1;
  cudaMalloc(&parent, n * sizeof(int));
  cudaMalloc(&root, sizeof(int));
  cudaMemcpy(parent, chain.data(), n * sizeof(int), cudaMemcpyHostToDevice);
  // A thread's first launch may run the original.
  label<<<1, 1>>>(parent, root, 3);
  label<<<1, 1>>>(parent, root, n - 1);
  cudaError_t status = cudaMemcpy(&result, root, sizeof result, cudaMemcpyDeviceToHost);
  printf("%d %s\n", result, cudaGetErrorName(status));
}
