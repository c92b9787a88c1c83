import struct

import numpy as np
import pytest

from passsearch.emulate.layout import STACKS_BASE
from passsearch.emulate.lockstep import join_lanes
from passsearch.emulate.program import Segment, Site
from passsearch.emulate.results import Failed, Warp
from passsearch.errors import DeclinedError
from passsearch.formats.recipe import Recipe
from tests.emulate.bench import Call, address, recipe, spread

PLACES = Call((np.full((12, 30), -1, np.int32),), grid=(2, 3, 2), block=(5, 3, 2))
WEIGHTS = ("weights", np.int32([1, 2, 3, 4]))


def test_every_thread_of_every_block_runs_in_a_plain_loop(nvcc):
    assert (nvcc.output("places", PLACES) == 1000 * np.arange(12)[:, None] + np.arange(30)).all()
    assert not nvcc.program("places").uses_fibers


def test_only_the_chosen_blocks_run(nvcc):
    assert np.flatnonzero(nvcc.output("places", PLACES, blocks=[3, 10])[:, 0] >= 0).tolist() == [3, 10]
    with pytest.raises(ValueError, match="outside the grid"):
        nvcc.run("places", PLACES, blocks=[12])


def test_structs_variables_and_pointers_inside_buffers(either):
    nodes = np.int64([address(1) + 32, 1, 0, 100, address(1) + 16, 10])
    walk = struct.pack("bP3iP", 1, address(1), 5, 6, 7, address(0))
    variables = (WEIGHTS, ("visits", np.int32([40])))
    reached = (np.zeros(4, np.int64), nodes)
    call = Call((walk, np.bool_(True), np.int16(-3)), block=(4, 1, 1), reached=reached, variables=variables)
    expected = np.int64([-2 * (421 * (thread + 1) + 18 + thread) - 3 for thread in range(4)])
    assert either.written("walks", call, recipe()) == {0: expected.tobytes(), 3: np.int32(44).tobytes()}
    lacking = either.run("walks", Call(call.arguments, reached=reached, variables=variables[:1]), recipe())
    assert lacking == Failed("unsupported", "the recording lacks the variable visits")


def test_static_and_dynamic_shared_memory_with_threads_that_leave_early(nvcc):
    values = np.arange(140, dtype=np.int32).reshape(2, 70)
    call = Call((values * 0, values * 0, np.int32(70)), grid=(2, 1, 1), block=(90, 1, 1), shared_bytes=280)
    output = nvcc.output("reverses", call, inputs={1: values.tobytes()})
    assert (output == values[:, ::-1] + 100 * np.roll(values, -1, axis=1)).all()


@pytest.mark.parametrize("first", [0, 1])
def test_threads_go_on_from_a_meeting_in_their_order(nvcc, first):
    values = np.arange(first, first + 64, dtype=np.int32)
    assert nvcc.output("halves", Call((np.zeros(1, np.int32), values), block=(32, 1, 1))) == values[:32].sum()


def test_a_warp_keeps_step_through_volatile_memory(nvcc):
    call = Call((np.int32([0]), np.arange(32, dtype=np.int32)), block=(32, 1, 1))
    assert nvcc.output("trusts_lock_step", call) == [496]


@pytest.mark.parametrize(
    ("how", "status", "detail"),
    [
        (1, "fault", "not mapped"),
        (2, "fault", f"wrote to {address(0) + 280:#x}"),
        (3, "hang", "no end after 0.1 s"),
        (4, "deadlock", "barrier"),
        (5, "fault", "trapped"),
        (6, "fault", "assertion"),
    ],
)
def test_a_failure_is_a_result_and_harms_no_later_run(nvcc, how, status, detail):
    out = np.zeros(64, np.int32)
    result = nvcc.run("misbehaves", Call((out, np.int32(how))), seconds=0.1 if status == "hang" else 60)
    assert result.status == status and detail in result.detail
    assert (nvcc.output("misbehaves", Call((out, np.int32(0)))) == 7).all()


def test_a_recorded_address_that_is_taken_is_not_mapped_over(nvcc):
    recording = nvcc.recording(PLACES)
    taken = recording.replace(buffers=(recording.buffers[0].replace(address=STACKS_BASE),))
    result = nvcc.executor.run(nvcc.program("places"), taken)
    assert result == Failed("unsupported", f"the address {STACKS_BASE:#x} is not free on this host")


def test_what_cannot_run_is_named(nvcc):
    with pytest.raises(DeclinedError, match=r"inline PTX \(lop3.b32\).*tensor cores.*clock64"):
        nvcc.program("uses_the_unknown")
    with pytest.raises(DeclinedError, match="vendor route"):
        nvcc.program("places", Recipe(route="vendor"))
    assert nvcc.run("places", Call((np.int32(1),))).status == "unsupported"


def test_a_trace_shows_a_warp_in_lock_step(nvcc):
    arguments = (np.zeros(192, np.float32), spread(256, np.float32), np.int32(4))
    call = Call(arguments, grid=(3, 1, 1), variables=(WEIGHTS,))
    first, second = nvcc.run("traced", call, warps=[Warp(2, 0), Warp(2, 1)]).traces
    found = {(accesses.space, accesses.kind): accesses for accesses in first.accesses}
    assert len(found) == len(first.accesses) == 7 and {accesses.width for accesses in first.accesses} == {4}
    lanes, rounds = np.arange(32), np.arange(4)[:, None]
    # Odd and even lanes load in turns, and the first lanes leave the loop early.
    loads = ((lanes + rounds) % 2 == 1) & (rounds <= lanes + 1)
    assert (found["global", "load"].active == loads).all()
    assert (found["global", "load"].addresses == loads * (address(1) + 4 * (64 * rounds + lanes))).all()
    slots = found["local", "store"].addresses
    assert (slots == loads * (slots[0, 1] + 4 * rounds)).all()
    # All lanes meet again after the loop.
    assert found["shared", "store"].addresses.tolist() == [list(4 * (33 * lanes + 1))]
    assert found["constant", "load"].addresses.tolist() == [[address(2)] * 32]
    assert found["global", "store"].addresses.tolist() == [list(address(0) + 4 * (128 + lanes))]
    assert second.accesses[-1].addresses[0, 0] == address(0) + 4 * 160
    counts = {name: first.operations[name] for name in ("memory", "barrier", "single", "convert")}
    assert counts == {"memory": 13, "barrier": 1, "single": 1, "convert": 1} and first.is_complete


def test_a_trace_that_outgrows_its_log_says_so():
    logs = np.tile(np.int64([1, address(0)] * 3 + [1]), (32, 1))
    trace = join_lanes(Warp(0), logs, [Segment([Site(0, "load", 4)], {"memory": 1})], [])
    assert not trace.is_complete and trace.accesses[0].addresses.shape == (3, 32)
