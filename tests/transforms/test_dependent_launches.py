"""A kernel with a programmatic dependency may take other blocks, if each thread still waits before it reads."""

import numpy as np
import pytest

from passsearch.analysis.accesses import Trace
from passsearch.analysis.control.graph import Graph
from passsearch.analysis.dependent_launches import is_wait
from passsearch.errors import DeclinedError
from passsearch.llvm.module import Module
from passsearch.llvm.values import instructions_of
from passsearch.transforms.restructure.jam import Jam
from tests.emulate.bench import Call, benches_by_compiler, spread
from tests.transforms.dependent import CASES, SIZES
from tests.transforms.restructured import offers_of, recipe_for


@pytest.fixture(scope="module")
def bench(tmp_path_factory, sandbox):
    with benches_by_compiler(tmp_path_factory, sandbox, "dependent.cu") as captured:
        yield captured()


def call_of(n):
    return Call((spread(n, np.float32), spread(n, np.float32, 1), np.int32(n)), (-(-n // 64), 1, 1))


def compiled(bench, name, steps):
    return bench.kernel(name).compile(recipe_for(call_of(1), steps), bench.sandbox)


def reached_before_a_wait(text, ir):
    """The parameters through which some path reaches memory without having waited."""
    module = Module(text.encode(), ir.target)
    (kernel,) = module.definitions
    graph, early = Graph(kernel), []
    blocks = graph.blocks[:1]
    for block in blocks:
        for instruction in instructions_of(block):
            if is_wait(instruction):
                break
            early.append(instruction)
        else:
            blocks += [following for following in graph.successors[block] if following not in blocks]
    return {
        slot[0] for access in Trace(module, kernel).accesses if access.instruction in early for slot in access.slots
    }


@pytest.mark.parametrize(("name", "steps"), CASES)
def test_it_gives_the_same_bits_at_any_size(bench, name, steps):
    for call in map(call_of, SIZES):
        assert bench.written(name, call, recipe_for(call, steps)) == bench.written(name, call, recipe_for(call, "", ""))


@pytest.mark.parametrize(("name", "steps"), CASES)
def test_no_access_moves_ahead_of_the_wait(bench, name, steps):
    kernel, sandbox = bench.kernel(name), bench.sandbox
    text = kernel.optimised_ir(recipe_for(call_of(1), steps), sandbox)
    assert sandbox.call(reached_before_a_wait, text, kernel.prepared_ir(sandbox)) == (
        {0} if name == "reads_ahead" else set()
    )
    assert not compiled(bench, name, steps).guard.needs_order


def test_jammed_threads_wait_once_and_their_accesses_merge(bench):
    ptx = compiled(bench, "triggers_first", "jam:x=4 grid:x=4 scalar:parameter=2,size=4,value=256").fragment.text
    assert ptx.count("griddepcontrol.wait") == ptx.count("griddepcontrol.launch_dependents") == 1
    assert "ld.global.v" in ptx


def test_a_read_through_the_read_only_cache_keeps_a_variant_from_starting_early(bench):
    assert compiled(bench, "reads_only", "jam:x=2").guard.needs_order


@pytest.mark.parametrize(
    ("name", "steps", "reason"),
    [
        ("some_wait", "jam:x=2", "only some of its threads wait"),
        ("some_wait", "reshape:x=128", "could change what the kernel computes"),
        ("reads_only", "stage:asynchronous=true,helpers=2", "programmatic dependency"),
        ("reads_only", "spread:parts=4", "programmatic dependency"),
        ("tallies", "private-bins", "programmatic dependency"),
    ],
)
def test_what_could_break_the_dependency_is_declined(bench, name, steps, reason):
    with pytest.raises(DeclinedError, match=reason):
        compiled(bench, name, steps)


@pytest.mark.parametrize("name", ["triggers_first", "reads_only", "tallies"])
def test_a_search_is_offered_the_structures_that_keep_the_dependency(bench, name):
    offers = offers_of(Jam, bench, name, call_of(1 << 16))
    assert {step.name for steps in offers for step in steps} == {"jam", "retile"}
