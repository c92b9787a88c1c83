// A kernel reaches memory that it does not own, through a table: `app ipc` or `app external`.
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "mapped.cuh"

const int n = 256, kUnsupported = 77;

__global__ void through_table(float** table) { table[0][threadIdx.x] += 1; }

void run(float* borrowed) {
  float** table;
  CHECK(cudaMalloc(&table, sizeof borrowed));
  CHECK(cudaMemcpy(table, &borrowed, sizeof borrowed, cudaMemcpyHostToDevice));
  CASE(through_table, borrowed, through_table<<<1, n>>>(table));
}

int with_ipc() {
  int ends[2], status;
  cudaIpcMemHandle_t handle;
  CHECK(pipe(ends));
  // CUDA cannot be used across a fork, so it starts after it.
  if (fork()) {
    if (cudaIpcGetMemHandle(&handle, filled<float>(kPage))) return kUnsupported;
    CHECK(write(ends[1], &handle, sizeof handle) != sizeof handle);
    wait(&status);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
  }
  void* borrowed;
  close(ends[1]);
  if (read(ends[0], &handle, sizeof handle) != sizeof handle) return kUnsupported;
  if (cudaIpcOpenMemHandle(&borrowed, handle, cudaIpcMemLazyEnablePeerAccess)) return kUnsupported;
  run(static_cast<float*>(borrowed) + n);
  return cudaIpcCloseMemHandle(borrowed);
}

int with_external_memory() {
  CHECK(cudaFree(nullptr));
  CUmemAllocationProp properties = {};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  CUmemGenericAllocationHandle handle;
  cudaExternalMemoryHandleDesc source = {cudaExternalMemoryHandleTypeOpaqueFd};
  source.size = kPage;
  cudaExternalMemory_t memory;
  const cudaExternalMemoryBufferDesc whole = {0, kPage};
  void* borrowed;
  if (DRIVER(cuMemCreate)(&handle, kPage, &properties, 0) ||
      DRIVER(cuMemExportToShareableHandle)(&source.handle.fd, handle, properties.requestedHandleTypes, 0) ||
      cudaImportExternalMemory(&memory, &source) || cudaExternalMemoryGetMappedBuffer(&borrowed, memory, &whole))
    return kUnsupported;
  run(fill(static_cast<float*>(borrowed), kPage / sizeof(float)) + n);
  return 0;
}

int main(int, char** words) { return std::strcmp(words[1], "ipc") ? with_external_memory() : with_ipc(); }
