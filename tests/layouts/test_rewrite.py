import numpy as np
import pytest
from pydantic import ValidationError

from passsearch.emulate.results import Warp
from passsearch.errors import DeclinedError
from passsearch.formats.options.shared_layout import SharedLayout
from passsearch.transforms.layout.words import source_change
from tests.emulate.bench import Call, recipe, spread
from tests.layouts.test_solver import offers

BLOCK = (32, 4, 1)
MAPS = [
    {"padding": {"row": 24, "gap": 3}},
    {"swizzle": {"bits": 3, "base": 1, "shift": 4}},
    {"permutation": {"rows": 2, "columns": 6, "run": 2}, "padding": {"row": 32, "gap": 2}},
]


def call(block=BLOCK):
    return Call((np.zeros(8192, np.int32), spread(8192, np.int32)), block=block)


def layout(name="tile", shape=(32, 32), element=4, unit=4, array=0, **steps):
    return SharedLayout(array=array, name=name, shape=shape, element=element, unit=unit, **steps)


def tile(bench, kernel, **fields):
    return bench.kernel(kernel).compile(recipe(layouts=[layout(**fields)]), bench.sandbox).fragment.text


@pytest.mark.parametrize(("name", "shape"), [("walking", (32, 24)), ("backwards", (2, 17, 24))])
def test_any_map_keeps_the_results(either, name, shape):
    expected = either.written(name, call())
    for steps in MAPS:
        assert either.written(name, call(), recipe(layouts=[layout(shape=shape, **steps)])) == expected, steps


def test_a_wide_access_is_cut_where_the_map_parts_it(either):
    triples = layout("triples", (128,), 12, array=1, permutation={"rows": 128, "columns": 3})
    wide = layout("wide", (32, 8), 16, swizzle={"bits": 5, "base": 0, "shift": 5})
    parted = recipe(layouts=[wide, triples])
    assert either.written("records", call(), parted) == either.written("records", call())
    assert ".local" not in either.kernel("records").compile(parted, either.sandbox).fragment.text


@pytest.mark.parametrize(("name", "block"), [("counting", BLOCK), ("halves_64", (32, 16, 1)), ("switching", BLOCK)])
def test_what_the_solver_offers_keeps_the_results(tiles, name, block):
    choices = offers(tiles, name, block).choices
    expected = tiles.written(name, call(block))
    assert choices and all(tiles.written(name, call(block), recipe(layouts=c)) == expected for c in choices)


@pytest.mark.parametrize("steps", [*MAPS[:2], {"permutation": {"rows": 4, "columns": 32, "run": 2}}])
def test_the_code_goes_where_the_map_says(tiles, steps):
    moved = layout(**steps)
    result = tiles.run("floats_32", call((32, 32, 1)), recipe(layouts=[moved]), warps=[Warp(0, 5)])
    store, load = (found.addresses[0] for found in result.traces[0].accesses if found.space == "shared")
    lanes = np.arange(32)
    assert list(store) == list(4 * moved.place(5 * 32 + lanes)) and list(load) == list(4 * moved.place(lanes * 32 + 5))


def test_unsafe_layouts_are_declined(tiles):
    with pytest.raises(DeclinedError, match="two parts of tile one place"):
        tile(tiles, "floats_32", swizzle={"bits": 2, "base": 0, "shift": 0})
    with pytest.raises(DeclinedError, match="no shared array tile of the layout's shape"):
        tile(tiles, "floats_16", padding={"row": 32, "gap": 1})
    with pytest.raises(DeclinedError, match="need over 49152 bytes"):
        tile(tiles, "floats_32", padding={"row": 1, "gap": 12})
    with pytest.raises(DeclinedError, match="tear an atomic"):
        tile(tiles, "counting", name="counts", shape=(32, 16), element=8, padding={"row": 32, "gap": 1})
    with pytest.raises(DeclinedError, match="inline assembly"):
        tile(tiles, "assembly", shape=(1024,), padding={"row": 32, "gap": 1})
    with pytest.raises(ValidationError, match="does not divide"):
        layout(permutation={"rows": 3, "columns": 5})
    with pytest.raises(ValidationError, match="two layouts"):
        recipe(layouts=[layout(), layout()])


@pytest.mark.parametrize(
    ("steps", "change"),
    [
        ({"padding": {"row": 32, "gap": 1}}, "declare tile[32][33] in place of tile[32][32]"),
        ({"swizzle": {"bits": 3, "base": 2, "shift": 3}}, "write tile[r][c ^ ((r << 2) & 28)] for every tile[r][c]"),
        ({"permutation": {"rows": 32, "columns": 32}}, "and write tile[c][r] for every tile[r][c]"),
        (
            {"padding": {"row": 64, "gap": 1}},
            "1039 elements in one dimension, and change each flat index by i = i + i / 64 * 1",
        ),
    ],
)
def test_the_source_change(steps, change):
    assert source_change(layout(**steps)).endswith(change)
