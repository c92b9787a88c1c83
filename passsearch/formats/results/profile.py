"""Where one run of the application spent its GPU time."""

from collections import Counter
from collections.abc import Iterable

from passsearch.formats.document import Count, Dim3, Document, Model
from passsearch.formats.recording import HexBytes


class ProfileRow(Model):
    """Launches of one kernel with one block shape and similar grids."""

    symbol: str
    kernel: str = ""
    grid: Dim3
    block: Dim3
    launches: Count
    nanoseconds: Count


class Bits(Model):
    grid: tuple[Count, Count, Count]
    arguments: tuple[HexBytes, ...]


class Variation(Model):
    """Of one kernel's launches with one block shape: the bits that were set in all of them, and in any."""

    kernel: str
    block: Dim3
    always: Bits
    ever: Bits


class Skip(Model):
    symbol: str
    kernel: str = ""
    reason: str


class Profile(Document):
    """`kernel` is an identity's key, and is empty for kernels that were not captured."""

    KIND = "profile"
    REMEDY = "Run `passsearch record` again."

    command: tuple[str, ...]
    gpu: str = ""
    rows: tuple[ProfileRow, ...] = ()
    skips: tuple[Skip, ...] = ()
    edits_graphs: bool = False
    variations: tuple[Variation, ...] = ()


def shares_of_time(profiles: Iterable[Profile]) -> dict[str, float]:
    """By captured kernel, of all the GPU time in these runs."""
    times: Counter[str] = Counter()
    for profile in profiles:
        for row in profile.rows:
            times[row.kernel] += row.nanoseconds
    return {key: time / (times.total() or 1) for key, time in times.items() if key}
