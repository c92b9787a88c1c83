"""A `__grid_constant__` parameter stays where it is. The tensor memory accelerator cannot read a thread's copy."""

import numpy as np
import pytest

from passsearch.compile.variant import KernelCompiler
from tests.emulate.bench import Call, benches_by_compiler, recipe
from tests.transforms.restructured import recipe_for

SOURCE = """
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
struct alignas(64) Descriptor { int words[32]; };
struct Output { int* data; };
__device__ void prefetch(const void* map) { asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory"); }
__device__ __noinline__ int read(const int& word) { return word; }

extern "C" __global__ void alone(const __grid_constant__ Descriptor map, int* out) {
  prefetch(&map);
  out[INDEX] = 1;
}
extern "C" __global__ void beside_a_struct(const __grid_constant__ Descriptor map, Output out) {
  prefetch(&map);
  out.data[INDEX] = 1;
}
extern "C" __global__ void passed_on(Output out, const __grid_constant__ Descriptor map,
                                     const __grid_constant__ int n) {
  out.data[INDEX] = read(map.words[INDEX % 32]) + read(n) + n;
}
"""


@pytest.fixture(scope="module", params=["nvcc", "clang"])
def bench(request, tmp_path_factory, sandbox):
    with benches_by_compiler(tmp_path_factory, sandbox, "k.cu", SOURCE) as captured:
        yield captured(request.param)


@pytest.mark.parametrize("name", ["alone", "beside_a_struct", "passed_on"])
def test_no_thread_gets_a_copy(bench, name):
    assert ".local" not in bench.kernel(name).compile(recipe(no_alias=True), bench.sandbox).fragment.text


def test_format_1s_entries_still_derive_the_copy_that_they_were_written_with(bench):
    then = KernelCompiler(bench.unit, bench.kernel("passed_on").kernel, as_format_1=True)
    assert ".local" in then.compile(recipe(), bench.sandbox).fragment.text


@pytest.mark.parametrize("steps", ["", "scalar:parameter=2,size=4,value=5 jam:x=2", "coarsen:x=2"])
def test_a_callee_reads_what_the_host_passed(bench, steps):
    words = np.arange(32, dtype=np.int32) * 100
    call = Call((np.zeros(128, np.int32), words.tobytes(), np.int32(5)), (2, 1, 1))
    assert bench.output("passed_on", call, recipe_for(call, steps)).tolist() == [*words + 10] * 4
