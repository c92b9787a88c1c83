import math

import numpy as np
import pytest

from passsearch.formats.recording import Buffer, Launch, Recording
from passsearch.ir.accesses import Element
from passsearch.ir.summary import ArrayLayout, KernelSummary
from passsearch.replay.compare import relative_error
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
