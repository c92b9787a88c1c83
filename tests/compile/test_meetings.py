"""A barrier or warp operation stands once in a variant, though one test comes before it and after it."""

import pytest

from tests.emulate.bench import benches_by_compiler, recipe

# What a helper does, and the instruction that it becomes.
MEETINGS = {
    "barrier": ("__syncthreads();", "bar.sync"),
    "group": ("cooperative_groups::this_thread_block().sync();", "barrier.sync"),
    "counting": ("v = __syncthreads_count(v);", "bar.red"),
    "warp": ("__syncwarp();", "bar.warp.sync"),
    "shuffle": ("v = __shfl_xor_sync(~0u, v, 1);", "shfl.sync"),
    "vote": ("v = __ballot_sync(~0u, v);", "vote.sync"),
    "present": ("v += __activemask();", "activemask"),
    "assembly": ('asm volatile("bar.sync 1, 64;" ::: "memory");', "bar.sync"),
}
KERNEL = """
__device__ int in_{0}(int v) {{ held[threadIdx.x] = v; {1} return v + held[threadIdx.x ^ 1]; }}
extern "C" __global__ void {0}(int* to, const int* from, int n) {{
  const int i = threadIdx.x, v = in_{0}(i < n ? from[i] : 7);
  if (i < n) to[i] = v;
}}
"""
KERNELS = "".join(KERNEL.format(name, text) for name, (text, _) in MEETINGS.items())
SOURCE = f"#include <cooperative_groups.h>\n__shared__ int held[64];{KERNELS}"


@pytest.fixture(scope="module")
def bench(tmp_path_factory, sandbox):
    with benches_by_compiler(tmp_path_factory, sandbox, "meetings.cu", SOURCE) as captured:
        yield captured()


@pytest.mark.parametrize("passes", ["default<O3>", "simplifycfg,jump-threading,simplifycfg"])
@pytest.mark.parametrize("name", MEETINGS)
def test_it_is_not_copied_into_the_sides_of_a_branch(bench, name, passes):
    ptx = bench.kernel(name).compile(recipe(passes=passes), bench.sandbox).fragment.text
    assert ptx.count(f"\t{MEETINGS[name][1]}") == 1
