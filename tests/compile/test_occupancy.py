import itertools

from passsearch import toolchain
from passsearch.compile.unit import UnitCode
from passsearch.nvidia.assemble import Assembler
from passsearch.nvidia.limits import MULTIPROCESSORS, occupancy
from passsearch.nvidia.resources import measure_resources

TRADING = """
__global__ void __launch_bounds__(384, 1) k(int* y) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  if (threadIdx.x < 128) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
  else asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
#endif
  y[threadIdx.x] = 1;
}
"""
CALCULATOR = r"""
#include <cstdio>
#include <cuda_occupancy.h>
int main() {
  int capability, warps, shared_kib, reserved, threads, registers, smem;
  while (scanf("%d %d %d %d %d %d %d", &capability, &warps, &shared_kib, &reserved, &threads, &registers, &smem) > 0) {
    cudaOccDeviceProp device;
    device.computeMajor = capability / 10, device.computeMinor = capability % 10;
    device.maxThreadsPerBlock = 1024, device.maxThreadsPerMultiprocessor = 32 * warps;
    device.regsPerBlock = device.regsPerMultiprocessor = 65536;
    device.warpSize = 32, device.numSms = 1, device.reservedSharedMemPerBlock = reserved;
    device.sharedMemPerBlock = device.sharedMemPerBlockOptin = 48 << 10;
    device.sharedMemPerMultiprocessor = shared_kib << 10;
    cudaOccFuncAttributes kernel;
    kernel.maxThreadsPerBlock = 1024, kernel.numRegs = registers, kernel.sharedSizeBytes = smem;
    cudaOccDeviceState state;
    cudaOccResult result;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads, 0)) return 1;
    printf("%d\n", result.activeBlocksPerMultiprocessor);
  }
}
"""
SPILLING = """
__global__ void spill(float* y) {
  __shared__ float tile[100];
  float kept[64];
  for (int i = 0; i < 64; i++) kept[i] = y[i * threadIdx.x];
  tile[threadIdx.x] = kept[0];
  __syncthreads();
  for (int i = 0; i < 64; i++) y[i + threadIdx.x] = kept[i] * tile[i];
}
"""


def test_occupancy_agrees_with_the_toolkits_calculator(project):
    project.run("c++", f"-I{toolchain.find_toolkit() / 'include'}", project.write("c.cpp", CALCULATOR), "-o", "c")
    cases = list(itertools.product(MULTIPROCESSORS.items(), (8, 100, 256, 1024), (16, 41, 72, 255), (0, 5000, 40_000)))
    lines = (f"{sm} {m.warps} {m.shared_kib} {m.reserved_shared} {t} {r} {s}\n" for (sm, m), t, r, s in cases)
    project.write("cases", "".join(lines))
    answers = map(int, project.run("sh", "-c", "./c < cases").stdout.split())
    for ((sm, limits), threads, registers, shared), blocks in zip(cases, answers, strict=True):
        assert occupancy(f"sm_{sm}", threads, registers, shared) == blocks * -(-threads // 32) / limits.warps
    assert occupancy("sm_999", 128, 32, 0) is None


def test_resources_follow_the_builds_own_flags(project):
    project.capture("-maxrregcount=32", "-c", project.write("k.cu", SPILLING))
    kernel = project.kernel("spill")
    ptx = UnitCode.load(project.workspace, kernel.capture).ptx_text
    found = measure_resources(Assembler.of(project.workspace, kernel.capture), ptx, kernel.code.mangled)
    assert (found.registers, found.shared) == (32, 400)
    assert min(found.spill_stores, found.spill_loads, found.stack) > 0


def test_a_kernel_whose_warps_trade_registers_keeps_its_bounds(project):
    project.write("k.cu", TRADING)
    project.capture("-c", "k.cu", arch="sm_90a")
    assert "setmaxnreg" in project.passsearch("pin", "k", "--block", "384", "--min-blocks", "2", status=1).stderr
    project.passsearch("pin", "k", "--block", "384")
