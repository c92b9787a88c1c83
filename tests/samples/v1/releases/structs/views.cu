// Views in the manner of PyTorch's accessors. A row holds the address of a part of its parameter.
struct Row {
  float* data;
  const int* stride;
  __device__ float& operator[](int column) const { return data[column * *stride]; }
};

struct View {
  float* data;
  int sizes[2], strides[2];
  __device__ Row operator[](int row) const { return {data + row * strides[0], strides + 1}; }
};

extern "C" __global__ void multiplies(View a, View b, View c) {
  const int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < c.sizes[0] && j < c.sizes[1])
    for (int k = 0; k < a.sizes[1]; ++k) c[i][j] += a[i][k] * b[k][j];
}

extern "C" __global__ void fills(View a, View b) {
  a[threadIdx.x][0] = 1;
  b[threadIdx.x][1] = 2;
}
