"""Joins the logs of a warp's threads, which ran one by one, into what the warp would do in lock step."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from passsearch.emulate import layout
from passsearch.emulate.program import Operation, Segment, Site
from passsearch.emulate.results import Accesses, Space, Warp, WarpTrace
from passsearch.nvidia.limits import WARP_SIZE

Words = NDArray[np.int64]


def join_lanes(warp: Warp, logs: Words, segments: Sequence[Segment], constants: Sequence[range]) -> WarpTrace:
    """`logs` has a row a lane, padded with zeros. Lanes at the lowest-numbered segment run first, together."""
    lanes, places = np.arange(WARP_SIZE), np.zeros(WARP_SIZE, np.int64)
    runs: dict[int, list[Words]] = defaultdict(list)
    room, is_complete = logs.shape[1], True
    while (waiting_at := logs[lanes, places]).any():
        number = int(waiting_at[waiting_at > 0].min())
        active, length = waiting_at == number, 1 + len(segments[number - 1].sites)
        if places[active].max() + length >= room:
            is_complete = False
            break
        runs[number].append(np.where(active, places, -1))
        places = places + active * length
    accesses: list[Accesses] = []
    operations: Counter[Operation] = Counter()
    for number, found in sorted(runs.items()):
        segment, starts = segments[number - 1], np.array(found)
        operations.update({operation: count * len(found) for operation, count in segment.operations.items()})
        for step, site in enumerate(segment.sites, 1):
            accesses += _by_space(site, logs[lanes, starts + step], starts >= 0, constants)
    return WarpTrace(warp, tuple(accesses), dict(operations), is_complete)


def _by_space(
    site: Site, addresses: Words, active: NDArray[np.bool_], constants: Sequence[range]
) -> Iterator[Accesses]:
    """A generic pointer's space shows only in its value."""
    windows: dict[Space, Sequence[range]] = {
        "shared": [range(layout.SHARED_BASE, layout.SHARED_BASE + layout.SHARED_LIMIT)],
        "parameter": [range(layout.ARGUMENTS_BASE, layout.ARGUMENTS_BASE + layout.ARGUMENTS_LIMIT)],
        "local": [range(layout.STACKS_BASE, layout.STACKS_END)],
        "constant": constants,
        "global": [range(1 << 62)],
    }
    for space, ranges in windows.items():
        inside = np.zeros_like(active)
        for window in ranges:
            inside |= active & (addresses >= window.start) & (addresses < window.stop)
        if (rows := inside.any(axis=1)).any():
            offsets = addresses if space in ("global", "constant") else addresses - ranges[0].start
            offsets = offsets % layout.STACK_BYTES if space == "local" else offsets
            yield Accesses(site.number, site.kind, space, site.width, (offsets * inside)[rows], inside[rows])
        active = active & ~inside
