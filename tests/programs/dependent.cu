// Kernels that wait for the one before them in their stream, and trigger the one after.
#define KERNEL(name) extern "C" __global__ void name(float* out, const float* in, int n)
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL(triggers_first) {
  cudaTriggerProgrammaticLaunchCompletion();
  if (INDEX >= n) return;
  cudaGridDependencySynchronize();
  out[INDEX] = in[INDEX] + in[0];
}

KERNEL(waits_first) {
  if (INDEX >= n) return;
  cudaGridDependencySynchronize();
  const float value = in[INDEX];
  cudaTriggerProgrammaticLaunchCompletion();
  out[INDEX] += value;
}

// It reads its own array while the kernel before still runs.
KERNEL(reads_ahead) {
  if (INDEX >= n) return;
  const float own = out[INDEX];
  asm volatile("griddepcontrol.wait;");
  out[INDEX] = own + in[INDEX];
}

// A compiler may take `in` for constant, and so read it ahead of the wait.
extern "C" __global__ void restricted(float* __restrict__ out, const float* __restrict__ in, int n) {
  cudaGridDependencySynchronize();
  if (INDEX < n) out[INDEX] += in[INDEX];
}

KERNEL(sums_warps) {
  __shared__ float sums[2];
  cudaGridDependencySynchronize();
  float sum = INDEX < n ? in[INDEX] : 0;
  for (int distance = 16; distance; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
  __syncthreads();
  if (INDEX < n) out[INDEX] = sums[0] + sums[1];
}

// The next kernel may count on the first block's wait, which a larger block's trigger would overtake.
KERNEL(some_wait) {
  if (INDEX < 64) cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
  if (INDEX < n) out[INDEX] = INDEX;
}

KERNEL(reads_only) {
  cudaGridDependencySynchronize();
  if (INDEX >= n) return;
  float sum = 0;
  for (int turn = 0; turn < n; ++turn) sum += __ldg(in + turn);
  out[INDEX] = sum;
}

extern "C" __global__ void tallies(unsigned* out, const unsigned* in, int n) {
  cudaGridDependencySynchronize();
  if (INDEX < n) atomicAdd(out + in[INDEX] % 8, 1);
}
