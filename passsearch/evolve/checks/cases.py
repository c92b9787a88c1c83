"""What a rewrite is checked on. No guard stands before a patched kernel, so other integers and launches are too."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from passsearch.analysis.summary import KernelSummary
from passsearch.formats.blobs import BlobStore
from passsearch.formats.guard import IntegerArgument
from passsearch.formats.recording import CHUNK_BYTES, Launch, Recording
from passsearch.guard.rule import argument_words
from passsearch.replay.executor import Case
from passsearch.replay.integers import CHANGES, Change, IntegerRun

# A smaller integer is more likely a mode than a size.
_LEAST_SIZE = 8
_MAX_SINGLE_CHANGES = 24

# Arrays that change together, each with its change.
IntegerPlan = tuple[tuple[str, Change], ...]


def other_launches(launch: Launch, summary: KernelSummary) -> Iterator[tuple[str, Launch]]:
    """Each with words for it. They count only where the original copes with them."""
    if smaller := _smaller_sizes(launch, summary):
        yield "each integer argument less 3", _with_integers(launch, smaller)
    if "x" in summary.free_axes and launch.block[0] % 2 == 0:
        grid, block = (2 * launch.grid[0], *launch.grid[1:]), (launch.block[0] // 2, *launch.block[1:])
        yield "twice the blocks, of half the width", launch.replace(grid=grid, block=block)


def single_changes(launch: Launch, summary: KernelSummary) -> Iterator[tuple[str, Launch]]:
    """They tell equal arguments apart, and show one that a rewrite takes for a constant."""
    smaller = _smaller_sizes(launch, summary)
    for integer in summary.integers[:_MAX_SINGLE_CHANGES]:
        value, words = launch.integer(integer.slot, integer.size, signed=True), argument_words([integer])
        if not value:
            # An offset needs room.
            yield f"{words} as 1", _with_integers(launch, {**smaller, integer: 1})
        elif smaller.keys() != {integer}:
            yield f"{words} less 1", _with_integers(launch, {integer: value - 1})


def _smaller_sizes(launch: Launch, summary: KernelSummary) -> dict[IntegerArgument, int]:
    values = {integer: launch.integer(integer.slot, integer.size, signed=True) for integer in summary.integers}
    return {integer: value - 3 for integer, value in values.items() if value >= _LEAST_SIZE}


def _with_integers(launch: Launch, values: Mapping[IntegerArgument, int]) -> Launch:
    arguments = [bytearray.fromhex(argument) for argument in launch.arguments]
    for integer, value in values.items():
        data = (value % (1 << 8 * integer.size)).to_bytes(integer.size, "little")
        arguments[integer.parameter][integer.offset : integer.offset + integer.size] = data
    return launch.replace(arguments=[argument.hex() for argument in arguments])


def with_plan(case: Case, arrays: Mapping[str, IntegerRun], plan: IntegerPlan) -> Case:
    runs = tuple(replace(arrays[name], change=change) for name, change in plan if name in arrays)
    groups = ((change, ", ".join(name for name, own in plan if own == change)) for change in CHANGES)
    words = " and ".join(f"{change} integers in {names}" for change, names in groups if names)
    return replace(case, integers=runs, variation=words)


def integer_plans(
    case: Case, arrays: Mapping[str, IntegerRun], store: BlobStore, survives: Callable[[Case], bool]
) -> list[IntegerPlan]:
    """Each change on as many arrays as the original copes with; then each array's widest, alone and with the others'.

    One array's change can switch off the work on another, and a wrong index shows only where the data differ.
    """

    def joined(changes: Iterable[tuple[str, Change]]) -> IntegerPlan:
        plan: IntegerPlan = ()
        for one in changes:
            plan += (one,) * survives(with_plan(case, arrays, (*plan, one)))
        return plan

    together: list[IntegerPlan] = []
    widest: dict[str, Change] = {}
    for change in CHANGES:
        busy = (
            n for n, run in arrays.items() if change != "shuffled" or not _begins_constant(run, case.recording, store)
        )
        names = [name for name in busy if joined([(name, change)])]
        together.append(joined((name, change) for name in names))
        widest |= {name: change for name in names if name not in widest}
    plans = (*together, *((one,) for one in widest.items()), joined(widest.items()))
    return list(dict.fromkeys(filter(None, plans)))


def _begins_constant(run: IntegerRun, recording: Recording, store: BlobStore) -> bool:
    buffer, (chunk, start) = recording.buffer_at(run.address), divmod(run.start, CHUNK_BYTES)
    assert buffer
    data = np.frombuffer(b"".join(map(store.get, buffer.before[chunk : chunk + 2])), np.uint8)
    count = min(run.count, (len(data) - start - run.size) // run.stride + 1)
    return len(np.unique(replace(run, start=start, count=count).values(data))) == 1
