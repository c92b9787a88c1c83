"""Where a recording's floating-point numbers lie, by the types in the kernel's IR."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passsearch.analysis.summary import FLOAT_SIZES, ArrayLayout, KernelSummary
from passsearch.formats.recording import Buffer, Recording
from passsearch.nvidia.names import stable_name

Bytes = NDArray[np.uint8]
# A bfloat16 is the upper half of a float.
_DTYPES = {"f16": np.float16, "bf16": np.float32, "f32": np.float32, "f64": np.float64}


@dataclass(frozen=True)
class FloatRun:
    """`count` numbers in a buffer, `stride` bytes apart."""

    kind: str
    start: int
    stride: int
    count: int

    def bits(self, data: Bytes) -> NDArray[Any]:
        """A view of the buffer."""
        return np.ndarray((self.count,), f"u{FLOAT_SIZES[self.kind]}", data, self.start, (self.stride,))

    def numbers(self, bits: NDArray[Any]) -> NDArray[Any]:
        return (bits.astype(np.uint32) << 16 if self.kind == "bf16" else bits).view(_DTYPES[self.kind])

    def encoded(self, numbers: NDArray[Any]) -> NDArray[Any]:
        rounded = numbers.astype(_DTYPES[self.kind], copy=False)
        bits = rounded.view(f"u{rounded.itemsize}")
        return (bits >> 16).astype(np.uint16) if self.kind == "bf16" else bits


def float_runs(recording: Recording, summary: KernelSummary, buffer: Buffer, writing: bool) -> list[FloatRun]:
    """`writing` asks what the kernel stores in a buffer that it reaches indirectly, rather than what it loads."""
    layouts: dict[int, set[ArrayLayout]] = defaultdict(set)
    for root, layout in summary.layouts.items():
        if isinstance(root, str):
            if buffer.name and stable_name(root) == stable_name(buffer.name):
                layouts[0].add(layout)
        elif (own := recording.buffer_of(root)) and own.address == buffer.address:
            layouts[recording.launch.integer(root) - buffer.address].add(layout)
    for texture in recording.textures:
        if texture.holds_floats and buffer.address <= texture.address < buffer.end:
            layouts[texture.address - buffer.address].add(ArrayLayout.of("f32"))
    if not layouts:
        kind = summary.indirect_write if writing else summary.indirect_read
        return list(_runs(ArrayLayout.of(kind), 0, 0, buffer.size)) if kind and not buffer.holds_pointers else []
    # Arrays carved from one allocation each run up to the next; the first also covers a halo before it.
    origins = sorted(layouts)
    runs: list[FloatRun] = []
    borders = [min(max(origin, 0), buffer.size) for origin in origins[1:]]
    for origin, start, end in zip(origins, [0, *borders], [*borders, buffer.size], strict=True):
        if len(layouts[origin]) == 1:
            runs += _runs(next(iter(layouts[origin])), origin, start, end)
    return runs


def _runs(layout: ArrayLayout, origin: int, start: int, end: int) -> Iterator[FloatRun]:
    for element in layout.floats:
        first, size = origin + element.offset, FLOAT_SIZES[element.kind]
        if layout.period:
            first = start + (first - start) % layout.period
        if start <= first <= end - size:
            count = (end - size - first) // layout.period + 1 if layout.period else 1
            yield FloatRun(element.kind, first, layout.period or size, count)
