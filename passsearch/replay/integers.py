"""Other integer inputs for a recording. One may be an index, so only what the baseline survives is used."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Change = Literal["random", "extreme", "redrawn", "shuffled"]
# The widest first.
CHANGES: tuple[Change, ...] = ("random", "extreme", "redrawn", "shuffled")
# A prime, so that the noise does not repeat along the rows of a matrix.
_SLAB = 1_000_003


@dataclass(frozen=True)
class IntegerRun:
    """`count` integers of `size` bytes, `stride` bytes apart, in the buffer at `address`."""

    address: int
    start: int
    stride: int
    count: int
    size: int
    change: Change = "random"

    def values(self, data: NDArray[np.uint8]) -> NDArray[Any]:
        """A view of the buffer."""
        return np.ndarray((self.count,), f"i{self.size}", data, self.start, (self.stride,))

    def perturb(self, data: NDArray[np.uint8]) -> None:
        random, values = np.random.default_rng([self.address, self.start]), self.values(data)
        limits = np.iinfo(values.dtype)
        for part in (values[start : start + _SLAB] for start in range(0, self.count, _SLAB)):
            if self.change == "random":
                part[:] = random.integers(limits.min, limits.max, len(part), values.dtype, endpoint=True)
            elif self.change == "extreme":
                edges = np.array([limits.min, limits.max, -1, 0, 1], values.dtype)
                # Half of the recorded numbers stay, and even a few elements get each edge.
                picks = random.permutation(len(part)) % (2 * len(edges))
                np.copyto(part, edges[picks % len(edges)], where=picks < len(edges))
            elif self.change == "redrawn":
                _redraw(min(part, part.view(f"u{self.size}"), key=_span), random)
            else:
                part[:] = random.permutation(part)


def _span(values: NDArray[Any]) -> int:
    return int(values.max()) - int(values.min())


def _redraw(values: NDArray[Any], random: np.random.Generator) -> None:
    """Within their own range, which suits indices. Offsets stay in order, and constants range down to zero."""
    low, high = int(values.min()), int(values.max())
    is_ascending = low < high and len(values) > 2 and bool((values[:-1] <= values[1:]).all())
    if low == high:
        low, high = min(low, 0), max(high, int(high == 0))
    drawn = random.integers(low, high, len(values), values.dtype, endpoint=True)
    if is_ascending:
        values[1:-1] = np.sort(drawn[1:-1])
    else:
        values[:] = drawn
