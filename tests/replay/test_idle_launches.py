"""Launches that store what their arrays hold already."""

import numpy as np
import pytest

from passsearch.evaluate.checker import WRITES_NOTHING, Checker
from passsearch.evaluate.cpu_replay import CpuReplay
from passsearch.replay.executor import Case
from tests.emulate.bench import Call, benches_by_compiler

SOURCE = """
#define KERNEL(name) extern "C" __global__ void name(int* out, const int* places)
KERNEL(marks) { out[places[threadIdx.x]] = 7; }
KERNEL(misses_one) { if (threadIdx.x != 5) out[places[threadIdx.x]] = 7; }
KERNEL(keeps) { out[places[threadIdx.x]] |= 7; }
"""
CALL = Call((np.full(64, 7, np.int32), np.arange(64, dtype=np.int32)), (1, 1, 1), (64, 1, 1))


@pytest.fixture(scope="module")
def bench(tmp_path_factory, sandbox):
    with benches_by_compiler(tmp_path_factory, sandbox, "marks.cu", SOURCE) as captured:
        yield captured()


def opened(bench, name):
    checker = Checker(CpuReplay(bench.program(name), bench.executor, bench.store, 0.0), 0.0)
    return checker, checker.open(Case("", bench.recording(CALL), bench.kernel(name).summary(bench.sandbox)))


def test_an_array_that_is_only_stored_to_gets_other_contents_and_shows_a_missing_store(bench):
    checker, cases = opened(bench, "marks")
    assert [checker.check(bench.program(name), cases).status for name in ("marks", "misses_one")] == ["ok", "wrong"]


def test_integers_that_the_kernel_reads_are_left_alone(bench):
    assert opened(bench, "keeps")[1] == WRITES_NOTHING
