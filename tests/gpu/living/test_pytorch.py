"""It needs a PyTorch that is built for CUDA, in the tests' own environment."""

import sys
from importlib.util import find_spec

import pytest

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch for CUDA")]

# Its divisions by arguments become cheap once those are known. That needs no fact about pointers, which lie in a pool.
KERNEL = """#include <ATen/core/Tensor.h>
#include <torch/library.h>

__global__ void gather(float* y, const float* x, int n, int width, int taps) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float sum = 0;
  for (long tap = 0; tap < taps; tap++) sum += x[(i + tap * 97) % n / width * width + (i + tap) % width];
  y[i] = sum;
}

void run(at::Tensor y, at::Tensor x) {
  int n = x.numel();
  gather<<<(n + 255) / 256, 256>>>(y.data_ptr<float>(), x.data_ptr<float>(), n, x.size(1), 64);
}

TORCH_LIBRARY(extension, library) { library.def("run", run); }
"""
SETUP = """from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

builder = BuildExtension.with_options(no_python_abi_suffix=True)
setup(name="extension", ext_modules=[CUDAExtension("extension", ["gather.cu"])], cmdclass={"build_ext": builder})
"""
TRAIN = """import hashlib, torch
torch.ops.load_library("./extension.so")
x = torch.rand(1024, 1024, generator=torch.Generator().manual_seed(0)).cuda()
y = torch.empty_like(x)
for _ in range(30):
    torch.ops.extension.run(y, x)
print(hashlib.sha256(y.cpu().numpy().tobytes()).hexdigest())
"""


def test_auto_takes_an_extension_to_a_verified_gain(project):
    for name, text in (("gather.cu", KERNEL), ("setup.py", SETUP), ("train.py", TRAIN)):
        project.write(name, text)
    build = f"{sys.executable} setup.py build_ext --inplace"
    options = ("--build", build, "--budget", "15s", "--repeat", "3", "--min-speedup", "1.1")
    assert "Results match" in project.passsearch("auto", *options, "--", sys.executable, "train.py").stdout
