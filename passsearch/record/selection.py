"""Chooses the few launches that stand for where a kernel's time goes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

from passsearch.formats.document import Dim3
from passsearch.formats.recording import Recording, size_class
from passsearch.formats.results.profile import Profile

SizeClass = tuple[Dim3, int]
_Tag = TypeVar("_Tag")
_MOST_BLOCK_SHAPES = 8


def class_times(profiles: Iterable[Profile], kernel_key: str) -> Counter[SizeClass]:
    times: Counter[SizeClass] = Counter()
    for row in (row for profile in profiles for row in profile.rows if row.kernel == kernel_key):
        times[size_class(row.grid, row.block)] += row.nanoseconds
    return times


def rank(recordings: Sequence[tuple[_Tag, Recording]], times: Counter[SizeClass]) -> list[tuple[_Tag, Recording]]:
    """Best first: one from each size class in order of time, then the next from each.

    Within a class, launches that write memory come first, then later ones. Ties keep their order.
    """
    classes: dict[SizeClass, list[tuple[_Tag, Recording]]] = defaultdict(list)
    for item in sorted(recordings, key=lambda item: (not item[1].writes_memory, -item[1].ordinal)):
        classes[item[1].launch.size_class].append(item)
    places = [
        (not item[1].writes_memory, turn, -times[size], order, item)
        for order, (size, items) in enumerate(classes.items())
        for turn, item in enumerate(items)
    ]
    return [place[-1] for place in sorted(places, key=lambda place: place[:-1])]


def best_of_each_block(ranked: Iterable[tuple[_Tag, Recording]], count: int) -> list[tuple[_Tag, Recording]]:
    """A variant serves one block shape, so one with no recording would get none."""
    blocks: dict[Dim3, list[tuple[_Tag, Recording]]] = defaultdict(list)
    for item in ranked:
        blocks[item[1].launch.block].append(item)
    return [item for items in list(blocks.values())[:_MOST_BLOCK_SHAPES] for item in items[:count]]
