import itertools
import random

import pytest

from passsearch.analysis.control.graph import Dominators, Graph
from passsearch.analysis.control.liveness import live_sets
from passsearch.analysis.control.loops import find_loops
from passsearch.llvm.values import Predicate
from tests.ir_text import kernel_ir, named

NEST = """
entry:
  %entered = icmp sgt i32 %n, 0
  br i1 %entered, label %outer, label %done
outer:
  %i = phi i32 [0, %entry], [%i1, %latch]
  br label %inner
inner:
  %j = phi i32 [8, %outer], [%j1, %inner]
  %sum = phi i32 [0, %outer], [%sum1, %inner]
  %sum1 = add i32 %sum, %j
  %j1 = sub i32 %j, 2
  %more = icmp ne i32 %j1, 0
  br i1 %more, label %inner, label %latch
latch:
  %i1 = add i32 3, %i
  %over = icmp sle i32 %n, %i1
  br i1 %over, label %done, label %outer
done:
  %last = phi i32 [0, %entry], [%i, %latch]
  ret void
"""


@pytest.mark.parametrize("seed", range(30))
def test_a_dominator_is_a_node_without_which_another_is_not_reached(seed):
    chance = random.Random(seed)
    edges = {node: chance.sample(range(1, 10), chance.randrange(3) + (node == 1)) for node in range(1, 10)}

    def reached(without):
        found = [1] * (without != 1)
        for node in found:
            found += [target for target in edges[node] if target != without and target not in found]
        return set(found)

    tree = Dominators(1, edges)
    for node in edges:
        assert set(tree.of(node)) == {above for above in edges if node in reached(None) - reached(above)}
        assert set(tree.of(node)) == {above for above in edges if tree.dominates(above, node)}


def test_loops_with_their_counters_and_meetings():
    kernel = kernel_ir("i32 %n", NEST).open()[1]
    values, graph = named(kernel), Graph(kernel)
    block = {name: value.block for name, value in values.items() if name != "n"}
    outer, inner = find_loops(graph)
    assert outer.blocks == {block["i"], block["j"], block["i1"]} and inner.blocks == {block["j"]}
    assert [counter.phi.name for loop in (outer, inner) for counter in loop.counters] == ["i", "j"]
    assert graph.meeting(block["entered"]) == block["last"] and graph.controlled(block["entered"]) == outer.blocks
    assert graph.joins(block["entered"]) == {block["last"]} and graph.joins(block["j"]) == set()
    assert inner.trip_count() == 4 and outer.trip_count() is None
    assert outer.trip_count(lambda value: 10 if value == values["n"] else value.integer) == 4


def test_a_value_lives_from_its_making_to_its_last_use_and_through_the_loops_between():
    kernel = kernel_ir("i32 %n", NEST).open()[1]
    found = {" ".join(sorted(v.name for v in live)) for live in live_sets(Graph(kernel), set(kernel.instructions))}
    in_the_inner_loop = {"i j sum", "i j sum1", "i j1 sum1", "i j1 more sum1"}
    assert found == {"", "entered", "i", "i i1", "i i1 over", *in_the_inner_loop}


@pytest.mark.parametrize("predicate", Predicate)
@pytest.mark.parametrize("tested", ["i", "next"])
def test_a_trip_count_is_that_of_running_the_loop(predicate, tested):
    body = f"""entry:\n br label %loop\nloop:
      %i = phi i8 [%start, %entry], [%next, %loop]
      %next = add i8 %i, %step
      %more = icmp {predicate.name.lower()} i8 %{tested}, %bound
      br i1 %more, label %loop, label %done\ndone:\n ret void"""
    kernel = kernel_ir("i8 %start, i8 %step, i8 %bound", body).open()[1]
    (loop,), answers = find_loops(Graph(kernel)), 0

    def goes_on(value, bound):
        a, b = (n % 256 if predicate.name[0] == "U" else (n + 128) % 256 - 128 for n in (value, bound))
        return {"EQ": a == b, "NE": a != b, "LT": a < b, "LE": a <= b, "GT": a > b, "GE": a >= b}[predicate.name[-2:]]

    for start, step, bound in itertools.product((-128, -3, 0, 9, 127), (-4, -1, 1, 3), (-128, -1, 0, 9, 10, 127)):
        if (count := loop.trip_count(dict(zip(kernel.parameters, (start, step, bound), strict=True)).get)) is not None:
            turns = (turn for turn in range(1, 300) if not goes_on(start + (turn - (tested == "i")) * step, bound))
            assert count == next(turns, None)
            answers += 1
    assert answers > 30
