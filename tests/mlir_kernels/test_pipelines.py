import numpy as np
import pytest
from pydantic import ValidationError

from passsearch.compile.mlir.lowering import lowered_ir
from passsearch.errors import DeclinedError
from tests.emulate.bench import Call, recipe, spread
from tests.layouts.test_solver import offers

BLOCK = (32, 1, 1)


def call(name):
    extra = {"chain": (np.float32(1.7),), "siblings": (spread(4096, np.float32, 2),)}.get(name, ())
    return Call((spread(4096, np.float32), spread(4096, np.float32, 1), *extra), block=BLOCK)


def lowered(loops, name, pipeline):
    return lowered_ir(loops.unit.lowerings, name, pipeline, loops.sandbox)


def test_the_stock_lowering_computes_what_the_source_says(loops):
    source = call("chain").arguments[1][:512].reshape(32, 16)
    expected = source[:, :8] * np.float32(1.7) + source[:, :1]
    assert np.array_equal(loops.output("chain", call("chain"))[:256].reshape(32, 8), expected)


@pytest.mark.parametrize(
    ("name", "start", "last"),
    [
        ("chain", "", "fuse"),
        ("chain", "fuse", "scalar-replace"),
        ("chain", "fuse,scalar-replace", "vectorize<4>"),
        ("chain", "", "hoist-accesses"),
        ("chain", "tile<4>", "unroll<2>"),
        ("product", "", "unroll-and-jam<4>"),
        ("product", "", "tile<4>"),
        ("product", "unroll<4>", "unroll-and-jam<2>"),
        ("siblings", "", "fuse"),
        ("six_of_eight", "", "vectorize<2>"),
        ("exchange", "", "unroll<4>"),
    ],
)
def test_each_pass_changes_the_code_and_no_bit_of_the_result(loops, name, start, last):
    pipeline = f"{start},{last}".strip(",")
    assert lowered(loops, name, pipeline) != lowered(loops, name, start or "cse")
    tuned = recipe(mlir=pipeline, no_alias=True, aligned=True, block=BLOCK)
    assert loops.written(name, call(name), tuned) == loops.written(name, call(name))


@pytest.mark.parametrize(
    ("name", "pipeline"),
    [
        ("skewed", "unroll-and-jam<2>"),
        ("skewed", "tile<4>"),
        ("total", "tile<4>"),
        ("total", "unroll-and-jam<2>"),
        ("shifted", "fuse"),
        ("every_other", "vectorize<4>"),
        ("exchange", "fuse,scalar-replace,hoist-accesses,tile<4>"),
    ],
)
def test_a_pass_that_would_change_results_does_nothing(loops, name, pipeline):
    assert lowered(loops, name, pipeline) == lowered(loops, name, "canonicalize")


def test_vectors_that_overrun_a_loop_are_declined(loops):
    with pytest.raises(DeclinedError, match="do not divide"):
        loops.kernel("six_of_eight").compile(recipe(mlir="vectorize<4>"), loops.sandbox)


def test_reordering_passes_are_guarded_even_without_the_no_alias_fact(loops):
    def guarded(pipeline):
        guard = loops.kernel("product").compile(recipe(mlir=pipeline), loops.sandbox).guard
        return [(pointer.parameter, pointer.written) for pointer in guard.disjoint]

    assert guarded("unroll-and-jam<2>") == [(0, True), (1, False)]
    assert guarded("unroll<2>") == []


def test_workgroup_memory_takes_a_shared_layout(loops):
    best = offers(loops, "exchange", BLOCK).choices[0]
    tuned = recipe(mlir="unroll<2>", layouts=best)
    assert loops.written("exchange", call("exchange"), tuned) == loops.written("exchange", call("exchange"))


def test_a_layout_cuts_a_vector_of_three_into_three(loops):
    declared = {"array": 0, "name": "__wg_triples_0", "shape": (128,), "element": 4, "unit": 4}
    tuned = recipe(layouts=[{**declared, "padding": {"row": 32, "gap": 1}}])
    rows = loops.output("triples", call("triples"), tuned)[:128].reshape(32, 4)
    assert np.array_equal(rows[:, :3], call("triples").arguments[1][:128].reshape(32, 4)[:, :3])
    assert np.all(rows[:, 3] == 1)


@pytest.mark.parametrize("pipeline", ["print-ir", "unroll", "unroll<1000>", "cse<2>", "cse,,cse", "cse{x=1}"])
def test_only_allowed_passes_enter_a_recipe(pipeline):
    with pytest.raises(ValidationError, match="MLIR pass"):
        recipe(mlir=pipeline)
