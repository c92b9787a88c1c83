"""What recipes make of a kernel, against its original, to the bit."""

from functools import cache

import numpy as np
import pytest

from passsearch.emulate.results import Warp
from passsearch.formats.guard import FixedInteger, IntegerRange
from passsearch.formats.recipe import EXACT_FUSIONS
from passsearch.transforms.passes import SPELLED_OUT
from tests.emulate import tampering
from tests.emulate.bench import Call, recipe, spread

N, K = 128, 7
LINE = {"grid": (2, 1, 1), "block": (64, 1, 1)}
PLANE = {"grid": (8, 4, 1), "block": (16, 4, 1)}
SCALARS = (FixedInteger(parameter=2, size=4, value=N), FixedInteger(parameter=3, size=4, value=K))
RANGES = (
    IntegerRange(parameter=2, size=4, least=64, greatest=4096, multiple=8),
    IntegerRange(parameter=3, size=4, least=0, greatest=K),
)
TRANSFORMS = {
    "no-alias": {"no_alias": True},
    "alignment": {"aligned": True, "no_alias": True},
    "scalars": {"scalars": SCALARS},
    "ranges": {"ranges": RANGES},
    "grid": PLANE,
    "reshape": {"block": PLANE["block"], "reshape": (64, 2, 1)},
    "coarsen": {"block": PLANE["block"], "coarsen": (2, 2, 1)},
    "mlir": {"mlir": "sccp,canonicalize,cse", "no_alias": True},
    "all": {**PLANE, "no_alias": True, "aligned": True, "scalars": SCALARS, "reshape": (8, 8, 1), "coarsen": (4, 2, 1)},
}


def call(dtype, geometry=LINE, n=N, k=K):
    return Call((spread(N * N, dtype, 1), spread(N * N, dtype, 2), np.int32(n), np.int32(k)), **geometry)


@cache
def unfused(bench):
    """The original fuses nothing, so these variants must equal it on any input."""
    return bench.but(fused_multiply_add=False)


def agrees(bench, name, launch, variant, reference=None):
    return bench.written(name, launch, variant) == bench.written(name, launch, reference)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_transform_changes_no_bit(nvcc, transform):
    variant = recipe(**TRANSFORMS[transform])
    sizes = [(N, K)] if variant.scalars else [(N, K), (72, 0), (104, 1)]
    for n, k in sizes:
        assert agrees(unfused(nvcc), "smooths", call(np.float32, PLANE, n, k), variant)


def test_all_transforms_together_keep_the_fused_pairs(either):
    launch, fused = call(np.float32, PLANE), recipe(passes="")
    assert agrees(either, "smooths", launch, recipe(**TRANSFORMS["all"]), fused)
    assert not agrees(either, "smooths", launch, fused)


def test_no_alias_reuses_no_load_across_a_barrier(either):
    assert agrees(either, "exchanges", call(np.int32), recipe(no_alias=True, aligned=True))


def test_a_local_array_keeps_its_values_in_registers(nvcc):
    in_registers, in_memory = recipe(), recipe(options={"unroll-threshold": 300})
    texts = [nvcc.kernel("tables").optimised_ir(variant, nvcc.sandbox) for variant in (in_registers, in_memory)]
    assert ["alloca" in text for text in texts] == [False, True]
    assert agrees(nvcc, "tables", call(np.int32), in_registers)


@pytest.mark.parametrize("fusion", EXACT_FUSIONS)
def test_a_fusion_mode_gives_the_same_bits_under_any_pipeline(nvcc, fusion):
    launch, plain = call(np.float32), recipe(fusion=fusion, passes="")
    variant = recipe(fusion=fusion, passes=f"{SPELLED_OUT},default<O3>", scalars=SCALARS, no_alias=True)
    assert agrees(nvcc, "fuses", launch, variant, plain)
    assert not agrees(nvcc, "fuses", launch, plain)
    # With small whole numbers nothing rounds, so fusing must change nothing.
    whole = Call((*map(np.ceil, launch.arguments[:2]), *launch.arguments[2:]), **LINE)
    assert agrees(nvcc, "fuses", whole, variant)


@pytest.mark.parametrize(("name", "dtype"), [("shares_single", np.float32), ("shares_double", np.float64)])
def test_sharing_math_calls_changes_no_bit(either, name, dtype):
    sharing = unfused(either)
    plain = sharing.but(tampering.Tampered(either.sandbox, tampering.share_no_math_calls))
    launches = [call(dtype, k=k) for k in (0, 1, 5)]
    (shorter,), (longer,) = (bench.run(name, launches[-1], warps=[Warp(0)]).traces for bench in (sharing, plain))
    assert sum(shorter.operations.values()) < sum(longer.operations.values())
    for launch in launches:
        # Some take the slow paths, which use local memory and tables.
        launch.arguments[1][:3] = 1e20, 1e-40, 3e9
        expected = plain.written(name, launch)
        assert sharing.written(name, launch) == sharing.written(name, launch, recipe(no_alias=True)) == expected


def test_a_planted_load_across_a_barrier_is_caught(nvcc):
    broken = nvcc.but(tampering.Tampered(nvcc.sandbox, tampering.use_the_noalias_attribute))
    assert not agrees(broken, "exchanges", call(np.int32), recipe(no_alias=True, aligned=True))


def test_a_planted_error_in_the_last_bit_is_caught(nvcc):
    broken = nvcc.but(tampering.Tampered(nvcc.sandbox, tampering.fuse_after_the_facts))
    assert not agrees(broken, "smooths", call(np.float32, PLANE), recipe(**TRANSFORMS["all"]), recipe(passes=""))
