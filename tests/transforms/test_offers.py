"""The structures that a search is offered."""

from dataclasses import replace

import numpy as np
import pytest

from passsearch.transforms.registry import parse_step, transform_of
from passsearch.transforms.restructure.jam import Jam
from tests.transforms.restructured import call_of, offers_of, recipe_for


def offered(bench, name, n):
    """A survey reads no array, so they can stay small."""
    call = call_of(name, 1)
    grid = tuple(-(-n // extent) if extent > 1 else 1 for extent in call.block)
    return offers_of(Jam, bench, name, replace(call, arguments=(*call.arguments[:3], np.int32(n)), grid=grid))


@pytest.mark.parametrize(
    ("name", "n", "expected"),
    [
        ("product", 2048, ["jam", "stage"]),
        ("gram", 2048, ["jam", "stage"]),
        ("tiled", 2048, ["jam"]),
        ("rows", 4096, ["retile", "stage"]),
        ("pairs", 2048, ["spread"]),
        ("adds_bfloat16", 1 << 24, ["jam"]),
        ("counts", 1 << 24, ["jam", "private-bins"]),
    ],
)
def test_the_structure_that_suits_a_kernel_comes_early_and_keeps_its_bits(restructured, name, n, expected):
    bench, call = restructured(), call_of(name, 75)
    steps = next(steps for steps in offered(bench, name, n)[:4] if [step.name for step in steps] == expected)
    assert [parse_step(str(step)).stored for step in steps] == list(steps)
    recipe = recipe_for(call, "", more=map(transform_of, steps))
    assert bench.written(name, call, recipe) == bench.written(name, call, recipe_for(call, "", ""))


@pytest.mark.parametrize("name", ["tickets", "lockstep"])
def test_a_kernel_whose_threads_could_wait_for_one_another_is_offered_none(restructured, name):
    assert not offered(restructured(), name, 1 << 20)


@pytest.mark.parametrize("name", ["totals", "reverses"])
def test_no_shape_is_offered_that_its_step_declines(restructured, name):
    bench, call = restructured(), call_of(name, 1)
    recipes = [recipe_for(call, "", more=map(transform_of, steps)) for steps in offered(bench, name, 1 << 14)]
    assert recipes and all(bench.kernel(name).compile(recipe, bench.sandbox, is_draft=True) for recipe in recipes)


def test_a_jam_stops_where_the_values_of_its_threads_would_fill_the_registers(restructured):
    def largest(name):
        steps = (transform_of(step) for offer in offered(restructured(), name, 1 << 24) for step in offer)
        return max(step.x for step in steps if isinstance(step, Jam))

    assert (largest("adds"), largest("hoards")) == (16, 8)


def test_a_grid_of_very_many_short_blocks_is_first_offered_the_largest_tiles(restructured):
    call = replace(call_of("adds", 1), grid=(1 << 18, 1, 1), block=(32, 1, 1))
    steps = [transform_of(step) for (step,) in offers_of(Jam, restructured(), "adds", call)[:2]]
    assert all(step.launch_maps()[0].tile(call.block)[0] >= 256 for step in steps)
    # Threads cost the same in blocks of 128, of which twice as many would have to start.
    assert [step.block for step in steps] == [(256, 1, 1)] * 2
