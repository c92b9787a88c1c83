import math

import numpy as np
import pytest

from passsearch.analysis.accesses import Element
from passsearch.analysis.summary import FLOAT_SIZES, ArrayLayout, KernelSummary
from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.formats.project.tolerance import Tolerance
from passsearch.formats.recording import Buffer, Launch, Recording
from passsearch.replay.compare import relative_error
from passsearch.replay.fences import fences
from passsearch.replay.floats import FloatRun, float_runs
from passsearch.replay.perturb import perturb, perturb_arguments
from tests.recordings import word

PARTICLE = np.dtype([("mass", "f8"), ("id", "i4"), ("charge", "f4")])
RUNS = [FloatRun("f64", 0, 16, 100), FloatRun("f32", 12, 16, 100)]


def particles():
    return np.array([(1.0 + index, index, 2.0) for index in range(100)], PARTICLE)


@pytest.mark.parametrize(
    ("field", "value", "error"),
    [("mass", 100.0, 0), ("mass", 100.001, 1e-5), ("id", 98, math.inf), ("charge", math.nan, math.inf)],
)
def test_only_floats_may_differ(field, value, error):
    changed = particles()
    changed[field][-1] = value
    assert relative_error(particles().view("u1"), changed.view("u1"), RUNS, math.inf) == pytest.approx(error)


@pytest.mark.parametrize(
    ("field", "value", "tolerance", "passes"),
    [
        ("mass", 100.01, Tolerance(atol=0.02), True),
        ("mass", 100.03, Tolerance(atol=0.02), False),
        ("mass", 100.03, Tolerance(1e-3, 0.02), True),
        ("mass", 100.01, Tolerance(1e-9, 0.02), True),
        ("mass", math.nan, Tolerance(atol=1e30), False),
        ("mass", math.inf, Tolerance(atol=1e30), False),
        ("id", 98, Tolerance(atol=1e30), False),
    ],
)
def test_a_result_passes_within_either_tolerance_and_is_never_called_exact(field, value, tolerance, passes):
    changed = particles()
    changed[field][-1] = value
    error = relative_error(particles().view("u1"), changed.view("u1"), RUNS, tolerance.limit, tolerance.atol)
    assert error > 0 and (error <= tolerance.limit) == passes


def test_a_zeros_sign_is_a_difference_and_a_nans_payload_is_not():
    def error(first, second):
        arrays = (np.array([bits], "u4").view("u1") for bits in (first, second))
        return relative_error(*arrays, [FloatRun("f32", 0, 4, 1)], math.inf)

    assert error(0, 0x80000000) > 0 == error(0x7FC00000, 0x7FC00001)


def test_perturbing_changes_floats_fills_zeros_and_leaves_integers():
    data = particles()
    data["charge"] = 0
    nudged = data.copy()
    perturb(data.view("u1"), RUNS, "scrambled", seed=1)
    perturb(nudged.view("u1"), RUNS, "nudged", seed=1)
    assert (data["id"] == particles()["id"]).all() and (data["mass"] != particles()["mass"]).all()
    assert len(set(data["charge"])) > 90 and not nudged["charge"].any()
    assert np.allclose(nudged["mass"], particles()["mass"], rtol=0.01)


def test_a_factor_of_one_is_perturbed_too():
    one = np.float32(1).tobytes()
    changed = perturb_arguments([one, one], KernelSummary(floats=(((1, 0), "f32"),)), "scrambled")
    assert changed[0] == one != changed[1]


def test_arrays_carved_from_one_allocation_keep_their_own_types():
    pool, table, reached = (
        Buffer(kind="device", address=at, size=1024, before=["0" * 32], holds_pointers=at == 0x2000)
        for at in (0x1000, 0x2000, 0x3000)
    )
    launch = Launch(grid=(1, 1, 1), block=(1, 1, 1), arguments=[word(0x1010), word(0x1200), word(0x1300)])
    identity = {"name": "k", "unit": "k.cu", "arch": "sm_90", "hash": "0" * 16}
    recording = Recording(kernel=identity, symbol="k", cubin="0" * 32, ordinal=1, launch=launch, buffers=[pool])
    layouts = {
        (0, 0): ArrayLayout.of("f32"),
        (1, 0): ArrayLayout(4, ()),
        (2, 0): ArrayLayout(16, (Element(8, 8, "f64"),)),
    }
    summary = KernelSummary(layouts=layouts, indirect_read="f64")
    assert float_runs(recording, summary, pool, False) == [FloatRun("f32", 0, 4, 128), FloatRun("f64", 0x308, 16, 16)]
    assert float_runs(recording, summary, reached, False) == [FloatRun("f64", 0, 8, 128)]
    assert float_runs(recording, summary, reached, True) == float_runs(recording, summary, table, False) == []


@pytest.mark.parametrize("giants", [[3e38], [3e38] * 900, [1e30, -3e38], list(np.linspace(1e20, 1e30, 9))])
@pytest.mark.parametrize("ordinary", [[1.0] * 100, list(np.linspace(1, 0.5, 100))])
def test_sentinels_hide_no_error(ordinary, giants):
    expected = np.array(ordinary + giants, np.float32)
    actual = np.where(expected == 1, np.float32(1.25), expected)
    error = relative_error(expected.view("u1"), actual.view("u1"), [FloatRun("f32", 0, 4, len(actual))], math.inf)
    assert error == 0.25


def test_a_sum_that_cancels_is_measured_by_its_neighbours():
    expected = np.array([1e-9, *np.linspace(1, 2, 99)], np.float32)
    actual = np.array([3e-9, *expected[1:]], np.float32)
    assert 0 < relative_error(expected.view("u1"), actual.view("u1"), [FloatRun("f32", 0, 4, 100)], math.inf) < 1e-8


@pytest.mark.parametrize("kind", ["f16", "bf16", "f32", "f64"])
def test_extreme_inputs_hold_denormals_both_zeros_nans_and_infinities(kind):
    run = FloatRun(kind, 0, FLOAT_SIZES[kind], 64)

    def perturbed(inputs):
        data = run.encoded(np.full(64, 1.5)).view("u1")
        perturb(data, [run], inputs, seed=1)
        return run.numbers(run.bits(data))

    tiny, non_finite, scrambled = map(perturbed, ("tiny", "non-finite", "scrambled"))
    is_denormal = (tiny != 0) & (abs(tiny) < np.finfo(tiny.dtype).tiny)
    assert set(np.signbit(tiny[is_denormal])) == set(np.signbit(tiny[tiny == 0])) == {False, True}
    assert np.isnan(non_finite).any() and {math.inf, -math.inf, 1.5} < set(non_finite)
    assert len(set(scrambled)) > 30 and ((scrambled >= 0.74) & (scrambled <= 2.26)).all()


HALVES = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define KERNEL(name, T) extern "C" __global__ void name(T* out, const T* in)
#define IN in[threadIdx.x]
#define OUT out[threadIdx.x]
KERNEL(adds, __half) { OUT = IN + IN; }
KERNEL(pairs, __half2) { OUT = __hmul2(IN, IN); }
KERNEL(widens, __nv_bfloat16) { OUT = __float2bfloat16(3 * __bfloat162float(IN)); }
KERNEL(splits, __nv_bfloat162) { float2 x = __bfloat1622float2(IN); OUT = __floats2bfloat162_rn(x.y, 2 * x.x); }
KERNEL(counts, short) { OUT = __half2short_rn(__short2half_rn(IN)); }
"""


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_half_and_bfloat16_arrays_are_known_by_their_uses(project, sandbox, arch):
    project.capture("-c", project.write("k.cu", HALVES), arch=arch)
    kinds = {}
    for kernel in project.inventory.kernels:
        summary = KernelCompiler(UnitCode.load(project.workspace, kernel.capture), kernel.code).summary(sandbox)
        layouts = (summary.layouts[slot].floats for slot in ((0, 0), (1, 0)))
        kinds[kernel.code.name] = {floats[0].kind if floats else "" for floats in layouts}
    assert kinds == {"adds": {"f16"}, "pairs": {"f16"}, "widens": {"bf16"}, "splits": {"bf16"}, "counts": {""}}


def test_fences_are_the_mapped_bytes_beside_the_buffers():
    page = 1 << 16
    buffers = [(page, page + 500), (page + 512, page + 1024), (3 * page - 8, 5 * page + 8)]
    first = [(0, page), (page + 500, page + 512), (page + 1024, 2 * page)]
    last = [(2 * page, 3 * page - 8), (5 * page + 8, 6 * page)]
    assert fences(buffers, {page * index for index in (0, 1, 2, 3, 4, 5, 9)}, page) == first + last
