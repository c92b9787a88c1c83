"""A new structure gives the bits of the old one, at sizes that its factors divide and at others."""

import re

import numpy as np
import pytest

from passsearch.errors import DeclinedError
from tests.emulate.bench import Call
from tests.transforms.restructured import CASES, SIZES, call_of, recipe_for

NVCC_ONLY = ("counts", "extremes", "groups", "warp_tiles", "scans", "block_sums")


def assert_same_bits(bench, name, call, steps, facts="no-alias aligned"):
    expected = bench.run(name, call, recipe_for(call, "", "")).written
    assert bench.run(name, call, recipe_for(call, steps, facts)).written == expected
    return expected


def ptx_of(bench, name, steps, n=2048):
    facts = f"no-alias aligned scalar:parameter=3,size=4,value={n}"
    return bench.kernel(name).compile(recipe_for(call_of(name, 1), steps, facts), bench.sandbox).fragment.text


@pytest.mark.parametrize(("name", "steps"), CASES)
def test_it_gives_the_same_bits_at_any_size(restructured, name, steps):
    assert all([assert_same_bits(restructured(), name, call_of(name, n), steps) for n in SIZES][1:])


@pytest.mark.parametrize(("name", "steps"), [case for case in CASES[2::3] if case[0] not in NVCC_ONLY])
def test_and_with_every_fact_on_clangs_code(restructured, name, steps):
    call = call_of(name, 100)
    facts = "no-alias aligned scalar:parameter=3,size=4,value=100 grid:x={},y={}".format(*call.grid)
    assert assert_same_bits(restructured("clang"), name, call, steps, facts)


def test_clangs_atomics_order_other_accesses_and_so_stay_in_place(restructured):
    with pytest.raises(DeclinedError, match="atomics"):
        ptx_of(restructured("clang"), "counts", "private-bins")


def test_cubs_jammed_sums_are_numpys(restructured):
    call = Call((np.zeros(2, np.float32), np.zeros(2), np.arange(100, dtype=np.float32), np.int32(100)), (2, 1, 1))
    written = restructured().written("block_sums", call, recipe_for(call, "jam:x=2"))
    sums = [part.sum() for part in np.split(call.arrays[2], [64])]
    assert np.frombuffer(written[0], np.float32).tolist() == np.frombuffer(written[1]).tolist() == sums


def test_bfloat16_sums_round_to_even(restructured):
    # 1 + 2^-8 and 1 + 3 * 2^-8 lie halfway between two numbers.
    a, b = np.array([[0x3F80, 0x3F81, 0x7FC1], [0x3B80, 0x3B80, 0]], np.int16)
    call = Call((np.zeros(3, np.int16), a, b, np.int32(3)))
    sums = restructured().output("adds_bfloat16", call, recipe_for(call, "jam:x=2"))
    assert sums.tolist() == [0x3F80, 0x3F82, 0x7FFF]


@pytest.mark.parametrize(("name", "steps"), [("product", "jam:x=2,y=2"), ("adds", "jam:x=4"), ("tiled", "jam:y=4")])
def test_jam_needs_no_fact(restructured, name, steps):
    assert assert_same_bits(restructured(), name, call_of(name, 37), steps, facts="")


@pytest.mark.parametrize(
    ("name", "steps", "expected"),
    [
        ("adds", "jam:x=4", r"ld\.global\.nc\.v(4\.b32|2\.b64)"),
        ("adds_bfloat16", "jam:x=8", r"st\.global\.v(4\.b32|2\.b64)"),
        ("gram", "jam:x=8,y=8,run=4,block=16x16x1 stage", r"ld\.shared\.v(4\.b32|2\.b64)"),
        ("rows", "stage:asynchronous=true", r"cp\.async\.ca\.shared\.global"),
        ("counts", "private-bins", r"(atom|red)\S*\.shared\.add"),
        ("pairs", "spread:parts=64", r"%ctaid\.z"),
    ],
)
def test_the_ptx_has_what_a_step_is_for(restructured, name, steps, expected):
    assert re.search(expected, ptx_of(restructured(), name, steps))
    assert not re.search(expected, ptx_of(restructured(), name, ""))


def test_jammed_threads_meet_once_at_each_barrier(restructured):
    plain, jammed = (ptx_of(restructured(), "tiled", steps) for steps in ("", "jam:x=2,y=8"))
    assert jammed.count("bar.sync") == plain.count("bar.sync") > 0
    assert jammed.count("fma.rn") == 16 * plain.count("fma.rn")


@pytest.mark.parametrize(
    ("name", "steps", "facts", "reason"),
    [
        ("lockstep", "jam:x=2", "", "volatile"),
        ("tickets", "jam:x=2", "", "atomics whose results it uses"),
        ("tickets", "private-bins", "no-alias", "atomics whose results it uses"),
        ("shuffles", "jam:x=2,run=2", "", "do not make whole warps"),
        ("shuffles", "retile:x=128", "", "keeps its blocks"),
        ("tiled", "retile:x=16,y=16", "", "must stay together"),
        ("adds", "jam:y=2", "", "never reads its index along y"),
        ("adds", "jam:x=2 retile:x=32", "", "exclude each other"),
        ("adds", "jam:x=2,block=2048x1x1", "", "at most 1024 threads"),
        ("adds", "stage", "no-alias", "no loop"),
        ("rows", "stage", "", "known to be only read"),
        ("rows", "stage:helpers=32", "no-alias", "helpers need"),
        ("tiled", "stage", "no-alias", "of its own"),
        ("running", "spread:parts=4", "no-alias", "carries a value"),
        ("rows", "spread:parts=4", "no-alias", "no outermost loop that stores|carries a value"),
        ("ragged", "spread:parts=4", "no-alias", "local arrays"),
        ("counts", "private-bins", "", "without no-alias"),
        ("adds", "private-bins", "no-alias", "no array is touched only"),
        ("extremes", "private-bins:bins=8192", "no-alias", "do not fit"),
        ("adds", "static-shared:size=64", "", "no dynamic shared memory"),
    ],
)
def test_what_could_change_a_result_is_declined(restructured, name, steps, facts, reason):
    bench = restructured()
    with pytest.raises(DeclinedError, match=reason):
        bench.kernel(name).compile(recipe_for(call_of(name, 8), steps, facts), bench.sandbox)


def test_a_release_derives_the_same_code_in_another_process(restructured):
    bench, pinned = restructured(), dict([CASES[2], ("shifts", "spread:parts=7"), ("ragged", "jam:x=4")])
    for name, steps in pinned.items():
        bench.project.pin(f"^{name}$", **recipe_for(call_of(name, 8), steps).model_dump(exclude_defaults=True))
    bench.project.release("-c", "restructured.cu", "-o", "release.o", env={"PASSSEARCH_STRICT": "1"})
    assert bench.project.has_variant("release.o")
