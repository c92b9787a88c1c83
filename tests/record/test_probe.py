"""A probe finds the bytes that its kernel would touch, changes none, and neither faults nor hangs."""

import re
from dataclasses import replace

import numpy as np
import pytest

from passsearch import toolchain
from passsearch.emulate.executor import device_ir
from passsearch.emulate.results import Finished
from passsearch.emulate.translate import translate
from passsearch.errors import DeclinedError
from passsearch.record.probe import KERNEL, SPARE_BYTES, probe_of, probe_ptx
from tests.emulate.bench import Call, address, benches_by_compiler

SOURCE = """
#include <cassert>
#include <cstdio>
#define KERNEL(name, ...) extern "C" __global__ void name(int* y, const int* x) { \\
  const int i = threadIdx.x; __VA_ARGS__; }
__constant__ int offsets[4];
__device__ __noinline__ int read(const int* at) { return *at; }
__device__ __noinline__ int deep(const int* x, int n) { return n < 2 ? x[n] : deep(x, x[n - 1]) * deep(x, x[n - 2]); }
KERNEL(scatters, y[x[i]] = i + 1)
KERNEL(counts, atomicAdd(y + __ldg(x + i), 1))
KERNEL(calls, y[read(x + i)] = 1)
KERNEL(stages, __shared__ int tile[4]; tile[i] = x[i]; __syncthreads(); y[tile[3 - i]] = 1)
KERNEL(copies, memcpy(y + x[i], x + i, 4))
KERNEL(complains, printf("%d", y[x[i]] = 1); assert(i < 0))
KERNEL(follows, (*reinterpret_cast<int* const*>(x))[i + 2] = 1)
KERNEL(strays, y[x[i] + x[i + (1 << 30)] + *reinterpret_cast<const int*>(size_t(x) + x[1])] = 1)
KERNEL(waits, volatile int* flag = y; *flag = 1; while (!*flag);)
KERNEL(looks_up, y[offsets[i]] = 1)
KERNEL(recurs, y[i] = deep(x, x[i]))
KERNEL(copies_much, memcpy(y, x, x[0]))
KERNEL(hides, asm volatile("st.global.u32 [%0+8], 1;" ::"l"(size_t(y) ^ x[i]) : "memory"))
"""
INDICES = np.array([20, 9, 40, 11], np.int32)
Y, X = (0, 0), (1, 0)


@pytest.fixture(scope="module", params=["nvcc", "clang"])
def bench(request, tmp_path_factory, sandbox):
    with benches_by_compiler(tmp_path_factory, sandbox, "probed.cu", SOURCE) as captured:
        yield captured(request.param)


def probed(bench, name, x=INDICES, variables=()):
    """Each span from its array's start, by its slot; None if the probe gave up."""
    kernel = bench.kernel(name)
    probe = probe_of(kernel.prepared_ir(bench.sandbox), max_turns=1000)
    ir = replace(device_ir(kernel, None, bench.sandbox), code=probe.ir.bitcode, symbol=KERNEL)
    arrays = np.zeros(64, np.int32), x
    ends = [end for index, array in enumerate(arrays) for end in (address(index), address(index) + array.nbytes)]
    own = {
        "spans": np.zeros(1 + 2 * len(probe.slots), np.uint64),
        "sink": np.zeros(SPARE_BYTES, np.uint8),
        "zeros": np.zeros(SPARE_BYTES, np.uint8),
        "ranges": np.array([2, *ends], np.uint64),
    }
    call = Call(arrays, block=(4, 1, 1), variables=(*((f"{KERNEL}_{n}", a) for n, a in own.items()), *variables))
    result = bench.executor.run(bench.sandbox.call(translate, ir, False), bench.recording(call))
    assert isinstance(result, Finished) and set(result.written) <= {2, 3}, result
    has_given_up, *words = np.frombuffer(result.written[2], np.uint64)
    spans = [(int(~start), int(end)) for start, end in zip(words[::2], words[1::2], strict=True)]
    starts = (address(slot == X) for slot in probe.slots)
    found = zip(probe.slots, spans, starts, strict=True)
    return (
        None if has_given_up else {slot: (span[0] - start, span[1] - start) for slot, span, start in found if span[1]}
    )


@pytest.mark.parametrize("name", ["scatters", "counts", "calls", "stages", "copies", "complains"])
def test_indices_from_memory_give_the_span(bench, name):
    assert probed(bench, name) == {X: (0, 16), Y: (36, 164)}


def test_a_pointer_from_memory_is_followed(bench):
    assert probed(bench, "follows", np.array([address(0) + 100], np.uint64)) == {X: (0, 8), None: (108, 124)}


def test_a_variable_gives_indices(bench):
    assert probed(bench, "looks_up", variables=[("offsets", INDICES)]) == {Y: (36, 164)}


def test_a_stray_or_misaligned_load_gets_zeros(bench):
    assert probed(bench, "strays") == {X: (0, 16), Y: (36, 164)}


def test_a_wait_for_a_dropped_store_is_given_up(bench):
    assert probed(bench, "waits") is None


@pytest.mark.parametrize("name", ["recurs", "copies_much", "hides"])
def test_a_kernel_whose_stores_cannot_all_be_dropped_has_no_probe(bench, name):
    with pytest.raises(DeclinedError):
        probe_of(bench.kernel(name).prepared_ir(bench.sandbox))


@pytest.mark.parametrize("name", ["counts", "stages", "complains", "follows", "looks_up", "waits"])
def test_a_probe_is_a_whole_module_that_cannot_end_the_application(bench, name):
    ptx, _ = bench.sandbox.call(probe_ptx, bench.kernel(name).prepared_ir(bench.sandbox))
    assert not re.search(r"\.extern|\btrap\b|vprintf", ptx)
    assert all(re.search(rf"\.visible \.global .* {KERNEL}_{own}\[", ptx) for own in ("spans", "ranges"))
    bench.project.write("probe.ptx", ptx)
    bench.project.run(toolchain.find_ptxas(), f"-arch={bench.unit.ptx.target}", "probe.ptx")
