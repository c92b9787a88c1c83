import itertools

import numpy as np
import pytest

from passsearch.analysis.banks import Requests
from passsearch.emulate.results import Warp
from passsearch.formats.guard import FixedInteger
from passsearch.formats.options.shared_layout import Padding, Swizzle
from passsearch.transforms.layout.sampling import requests_of
from passsearch.transforms.layout.solver import solve_layouts, trace_kernel
from tests.emulate.bench import Call, recipe, spread

BLOCK = (32, 4, 1)


def offers(bench, name, block=BLOCK, scalars=()):
    return bench.sandbox.call(solve_layouts, bench.kernel(name).prepared_ir(bench.sandbox), block, scalars)


def traced(bench, name, block):
    (array,) = bench.sandbox.call(trace_kernel, bench.kernel(name).prepared_ir(bench.sandbox), block).arrays
    return array


def one_warp(offsets, width):
    return Requests(np.array([offsets]), np.array([width]), np.zeros(1, int), np.ones(1))


@pytest.mark.parametrize(
    ("name", "block", "plain", "swizzle", "swizzled", "gap", "padded"),
    [
        ("floats_32", (32, 32, 1), [1, 32], (5, 0, 5), [1, 1], 1, [1, 1]),
        ("floats_16", (16, 16, 1), [1, 8], (4, 1, 4), [1, 1], 2, [2, 1]),
        ("doubles_32", (32, 32, 1), [2, 32], (4, 0, 5), [2, 2], 1, [2, 2]),
        ("halves_64", (32, 16, 1), [4, 32], (3, 3, 3), [4, 4], 8, [4, 4]),
    ],
)
def test_wavefronts_of_a_row_and_a_column(either, name, block, plain, swizzle, swizzled, gap, padded):
    array = traced(either, name, block)
    layout = array.plain.replace(unit=array.plain.element)

    def wavefronts(**fields):
        sides = itertools.groupby(array.accesses, lambda access: access.group)
        each = (requests_of(list(accesses), array.scalar, is_sampled=False) for _, accesses in sides)
        moved = (requests.moved(layout.replace(**fields)).joined() for requests in each)
        return [requests.wavefronts() / requests.instructions for requests in moved]

    assert wavefronts() == plain
    assert wavefronts(swizzle=Swizzle(**dict(zip(("bits", "base", "shift"), swizzle, strict=True)))) == swizzled
    assert wavefronts(padding=Padding(row=layout.shape[1], gap=gap)) == padded
    found = [choice[0].wavefronts for choice in offers(either, name, block).choices]
    assert min(found) == (np.mean(plain), np.mean(swizzled))


def test_lanes_share_a_word_and_idle_lanes_cost_nothing():
    lanes = np.arange(32)
    assert one_warp(lanes * 0, 4).wavefronts() == one_warp(lanes, 1).wavefronts() == 1
    assert one_warp(np.where(lanes < 3, 128 * lanes, -1), 4).wavefronts() == 3
    assert one_warp(lanes // 2 * 8, 8).wavefronts() == 1


@pytest.mark.parametrize("name", ["switching", "backwards"])
def test_the_walk_through_the_ir_agrees_with_the_cpu_executor(tiles, name):
    call = Call((np.zeros(8192, np.int32), spread(8192, np.int32)), block=BLOCK)
    result = tiles.run(name, call, recipe(block=BLOCK), warps=[Warp(0, index) for index in range(4)])
    shared = [found for trace in result.traces for found in trace.accesses if found.space == "shared"]
    ran = sorted(int(address) for found in shared for address in found.addresses[found.active])
    walked = sorted(int(offset) for access in traced(tiles, name, BLOCK).accesses for offset in access.offsets)
    assert [offset for offset in walked if offset >= 0] == ran


def test_a_vector_stays_whole_where_it_can(either):
    assert {layout.granule for (layout,) in offers(either, "halves_64", (32, 16, 1)).choices} == {16}


@pytest.mark.parametrize(("name", "block"), [("padded", (32, 32, 1)), ("gathering", BLOCK), ("strided", BLOCK)])
def test_nothing_is_offered_without_known_conflicts(either, name, block):
    found = offers(either, name, block)
    assert not found.choices and not found.declined


def test_a_recorded_stride_shows_its_conflicts(tiles):
    def choices(stride):
        return offers(tiles, "strided", scalars=[FixedInteger(parameter=2, size=4, value=stride)]).choices

    assert choices(32) and not choices(31)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("passed", "escapes"),
        ("stored", "escapes"),
        ("assembly", "inline assembly"),
        ("tensor", "tensor-core"),
        ("copied", "asynchronous copy"),
        ("dynamic", "set at the launch"),
        ("either_one", "or to other memory"),
    ],
)
def test_an_array_that_cannot_be_followed_is_declined(either, name, reason):
    found = offers(either, name)
    assert not found.choices and len(found.declined) == 1
    assert found.declined[0].startswith("tile keeps its layout") and reason in found.declined[0]
