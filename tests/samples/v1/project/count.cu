__device__ int calls;

template <typename T>
__global__ void count(T* y) {
  *y = ++calls;
}
template __global__ void count(int*);
