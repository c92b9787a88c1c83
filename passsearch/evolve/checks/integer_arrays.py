"""Where a recording's integers lie, by the types in the kernel's IR."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from passsearch.analysis.accesses import Element, Elsewhere, Place, Trace
from passsearch.analysis.summary import KernelSummary
from passsearch.formats.guard import Argument, Slot
from passsearch.formats.recording import Buffer, Recording
from passsearch.guard.rule import argument_words
from passsearch.llvm.module import KernelIr
from passsearch.nvidia.names import stable_name
from passsearch.replay.floats import float_runs
from passsearch.replay.integers import IntegerRun

_SIZES = (1, 2, 4, 8)
_WORD, _POINTER = 4, 8


class Fields(NamedTuple):
    """The integers that a kernel reaches from one pointer, every `period` bytes. A period of 0 means once."""

    period: int
    integers: tuple[Element, ...]


# By argument, or by module variable.
IntegerLayouts = Mapping[Slot | str, Fields]


def integer_layouts(ir: KernelIr) -> IntegerLayouts:
    """It runs in the sandbox."""
    places: dict[Slot | str, list[tuple[Place, Element]]] = defaultdict(list)
    for access in Trace(*ir.open()).accesses:
        for root, place in access.roots.items():
            if not isinstance(root, Elsewhere):
                places[root] += [(place, element) for element in access.elements]
    return {root: _fields(found) for root, found in places.items()}


def _fields(accessed: list[tuple[Place, Element]]) -> Fields:
    period = math.gcd(*(place.stride for place, _ in accessed))
    starts = ((place.start + element.offset, element) for place, element in accessed)
    elements = sorted({element._replace(offset=start % period if period else start) for start, element in starts})
    if not (integers := tuple(e for e in elements if e.kind == "integer" and e.size in _SIZES)):
        return Fields(period, ())
    following = [*(element.offset for element in elements[1:]), elements[0].offset + period if period else math.inf]
    overlaps = any(e.offset + e.size > start for e, start in zip(elements, following, strict=True))
    size = min(element.size for element in integers)
    # Fields that cannot be told apart, or wide loads of a plain array.
    if overlaps or size * len(integers) == period:
        return Fields(size, (Element(0, size, "integer"),))
    return Fields(period, integers)


def integer_arrays(recording: Recording, summary: KernelSummary, layouts: IntegerLayouts) -> dict[str, IntegerRun]:
    """By words for each, which mean the same in the kernel's other recordings."""
    arrays = {}
    for index, buffer in enumerate(recording.buffers):
        origins = dict(_origins(recording, layouts, buffer))
        floats = float_runs(recording, summary, buffer, writing=False)
        for origin, end in zip(sorted(origins), [*sorted(origins)[1:], buffer.size], strict=False):
            root = origins[origin]
            # Half floats are loaded as integers.
            halves = {element.offset for element in summary.layouts[root].floats}
            period, integers = layouts[root]
            for element in (element for element in integers if element.offset not in halves):
                start = origin + element.offset
                if 0 <= start <= end - element.size:
                    count = (end - element.size - start) // period + 1 if period else 1
                    words = _words(root) + f" at byte {element.offset}" * (len(integers) > 1)
                    arrays[words] = IntegerRun(buffer.address, start, period or element.size, count, element.size)
        # What the kernel only copies, or reaches through a loaded pointer, has no known type.
        is_typed = floats or any(run.address == buffer.address for run in arrays.values())
        if not (is_typed or buffer.holds_pointers) and buffer.size >= _WORD:
            arrays[f"buffer {index}"] = IntegerRun(buffer.address, 0, _WORD, buffer.size // _WORD, _WORD)
    return arrays


def without_chance_pointers(recording: Recording, summary: KernelSummary, layouts: IntegerLayouts) -> Recording:
    """Two neighbouring indices can spell an address. A buffer that is all narrow integers holds no pointer."""
    narrow_bytes: Counter[int] = Counter()
    for run in integer_arrays(recording, summary, layouts).values():
        narrow_bytes[run.address] += run.size * run.count * (run.size < _POINTER)
    buffers = [b.replace(holds_pointers=False) if narrow_bytes[b.address] >= b.size else b for b in recording.buffers]
    return recording.replace(buffers=buffers)


def _origins(recording: Recording, layouts: IntegerLayouts, buffer: Buffer) -> Iterator[tuple[int, Slot | str]]:
    for root in layouts:
        if isinstance(root, str):
            if buffer.name and stable_name(root) == stable_name(buffer.name):
                yield 0, root
        elif buffer.address <= (address := recording.launch.integer(root)) < buffer.end:
            yield address - buffer.address, root


def _words(root: Slot | str) -> str:
    if isinstance(root, str):
        return stable_name(root)
    return argument_words([Argument(parameter=root[0], offset=root[1])])
