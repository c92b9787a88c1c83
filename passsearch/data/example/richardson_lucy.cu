#include <cstdio>
#include <cstdlib>

#include "richardson_lucy.h"

// response[source * n + channel] is the chance that a photon from `source` lands in `channel`.
__global__ void build_response(float* response, int n, float width) {
  int channel = blockIdx.x * blockDim.x + threadIdx.x;
  int source = blockIdx.y * blockDim.y + threadIdx.y;
  if (channel >= n || source >= n) return;
  float sigma = width * (1.0f + float(source) / n);
  float distance = (channel - source) / sigma;
  response[source * n + channel] = expf(-0.5f * distance * distance) / (2.5066283f * sigma);
}

__global__ void blur(const float* response, const float* spectrum, float* blurred, int n) {
  int channel = blockIdx.x * blockDim.x + threadIdx.x;
  if (channel >= n) return;
  blurred[channel] = 0.0f;
  for (int source = 0; source < n; source++) blurred[channel] += response[source * n + channel] * spectrum[source];
}

__global__ void compare(const float* measured, const float* predicted, float* ratio, int n) {
  int channel = blockIdx.x * blockDim.x + threadIdx.x;
  if (channel < n) ratio[channel] = measured[channel] / fmaxf(predicted[channel], 1e-12f);
}

__global__ void back_project(const float* response, const float* ratio, float* correction, float* efficiency, int n) {
  int source = blockIdx.x * blockDim.x + threadIdx.x;
  if (source >= n) return;
  correction[source] = 0.0f;
  efficiency[source] = 0.0f;
  for (int channel = 0; channel < n; channel++) {
    correction[source] += response[source * n + channel] * ratio[channel];
    efficiency[source] += response[source * n + channel];
  }
}

__global__ void update(float* estimate, const float* correction, const float* efficiency, int n) {
  int source = blockIdx.x * blockDim.x + threadIdx.x;
  if (source < n) estimate[source] *= correction[source] / efficiency[source];
}

static void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

struct DeviceArray {
  float* data = nullptr;
  size_t size;

  explicit DeviceArray(size_t size) : size(size) { check(cudaMalloc(&data, size * sizeof(float))); }
  explicit DeviceArray(const std::vector<float>& host) : DeviceArray(host.size()) {
    check(cudaMemcpy(data, host.data(), size * sizeof(float), cudaMemcpyHostToDevice));
  }
  DeviceArray(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data); }

  std::vector<float> download() const {
    std::vector<float> host(size);
    check(cudaGetLastError());
    check(cudaMemcpy(host.data(), data, size * sizeof(float), cudaMemcpyDeviceToHost));
    return host;
  }
};

const int threads = 128;

static void fill_response(DeviceArray& response, int n, float width) {
  build_response<<<dim3((n + 15) / 16, (n + 15) / 16), dim3(16, 16)>>>(response.data, n, width);
}

std::vector<float> measure(const std::vector<float>& spectrum, float width) {
  int n = spectrum.size(), blocks = (n + threads - 1) / threads;
  DeviceArray response(size_t(n) * n), truth(spectrum), measured(n);
  fill_response(response, n, width);
  blur<<<blocks, threads>>>(response.data, truth.data, measured.data, n);
  return measured.download();
}

std::vector<float> deconvolve(const std::vector<float>& measured, float width, int iterations) {
  int n = measured.size(), blocks = (n + threads - 1) / threads;
  DeviceArray response(size_t(n) * n), data(measured), estimate(measured);
  DeviceArray predicted(n), ratio(n), correction(n), efficiency(n);
  fill_response(response, n, width);
  for (int i = 0; i < iterations; i++) {
    blur<<<blocks, threads>>>(response.data, estimate.data, predicted.data, n);
    compare<<<blocks, threads>>>(data.data, predicted.data, ratio.data, n);
    back_project<<<blocks, threads>>>(response.data, ratio.data, correction.data, efficiency.data, n);
    update<<<blocks, threads>>>(estimate.data, correction.data, efficiency.data, n);
  }
  return estimate.download();
}
