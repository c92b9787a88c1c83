"""Counts the wavefronts that shared accesses take, in a model of 32 banks of four bytes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from passsearch.formats.options.shared_layout import WIDEST_ACCESS, SharedLayout
from passsearch.nvidia.limits import WARP_SIZE

_BANKS, _WORD = 32, 4


@dataclass(frozen=True)
class Requests:
    """A row for each access, and a column for each lane of some whole warps. An idle lane's offset is -1."""

    offsets: NDArray[np.int64]
    widths: NDArray[np.int64]
    # Rows of one group are next to each other, have the same idle lanes, and may be joined.
    groups: NDArray[np.int64]
    # How many accesses each row stands for.
    weights: NDArray[np.float64]

    def rows(self, chosen: NDArray[np.int64] | NDArray[np.bool_]) -> "Requests":
        return Requests(self.offsets[chosen], self.widths[chosen], self.groups[chosen], self.weights[chosen])

    def moved(self, layout: SharedLayout) -> "Requests":
        """No row may be wider than the layout's granule."""
        places = layout.place(np.arange(layout.count))[self.offsets // layout.unit] * layout.unit
        offsets = np.where(self.offsets < 0, -1, places + self.offsets % layout.unit)
        return Requests(offsets, self.widths, self.groups, self.weights)

    def joined(self) -> "Requests":
        """As ptxas does, makes one wider access of two that are adjacent and aligned in every lane."""
        requests = self.rows(np.lexsort((self.offsets.max(axis=1), self.groups)))
        width = int(self.widths.min())
        while width < WIDEST_ACCESS:
            offsets, widths = requests.offsets, requests.widths
            first, second = offsets[:-1], offsets[1:]
            fits = np.where(first < 0, second < 0, (second == first + width) & (first % (2 * width) == 0)).all(axis=1)
            pairs = fits & (np.diff(requests.groups) == 0) & (widths[:-1] == width) & (widths[1:] == width)
            widths[:-1][pairs] *= 2
            requests = requests.rows(~np.append(False, pairs))
            width *= 2
        return requests

    @property
    def instructions(self) -> float:
        """Each warp's access counts once."""
        return float(
            self.weights @ (self.offsets.reshape(len(self.widths), -1, WARP_SIZE) >= 0).any(axis=2).sum(axis=1)
        )

    def wavefronts(self, conflicts: bool = True) -> float:
        """Without `conflicts`, the fewest that accesses of these widths can take."""
        total = 0.0
        for width in np.unique(self.widths):
            own = self.rows(self.widths == width)
            counts = _wavefronts(own.offsets.reshape(-1, WARP_SIZE), int(width), conflicts)
            total += float(own.weights @ counts.reshape(len(own.weights), -1).sum(axis=1))
        return total


def warp_wavefronts(offsets: NDArray[np.int64], width: int) -> int:
    """Of one warp's access. An idle lane's offset is -1."""
    return int(_wavefronts(offsets[None], width, conflicts=True)[0])


def _wavefronts(warps: NDArray[np.int64], width: int, conflicts: bool) -> NDArray[np.int64]:
    """A wide access is served in half or quarter warps. Those are twice as large where lanes go in pairs."""
    cell = max(width, _WORD)
    cells, phases = warps // cell, cell // _WORD
    if phases == 1:
        return _by_phase(cells, 1, _BANKS, conflicts)
    partners = (cells[:, np.arange(WARP_SIZE) ^ distance] for distance in (1, 2))
    in_pairs = np.any([((other == cells) | (other < 0) | (cells < 0)).all(axis=1) for other in partners], axis=0)
    counts = _by_phase(cells, phases, _BANKS // phases, conflicts)
    counts[in_pairs] = _by_phase(cells[in_pairs], phases // 2, _BANKS // phases, conflicts)
    return counts


def _by_phase(cells: NDArray[np.int64], phases: int, banks: int, conflicts: bool) -> NDArray[np.int64]:
    """A phase takes as long as its busiest bank. Lanes that want one cell share it."""
    ordered = np.sort(cells.reshape(-1, WARP_SIZE // phases), axis=1)
    is_new = np.diff(ordered, axis=1, prepend=-1) != 0
    if conflicts:
        slots = (np.arange(len(ordered))[:, None] * banks + ordered % banks)[is_new]
        turns = np.bincount(slots, minlength=len(ordered) * banks).reshape(-1, banks).max(axis=1)
    else:
        turns = is_new.any(axis=1).astype(np.int64)
    return np.asarray(turns.reshape(-1, phases).sum(axis=1))
