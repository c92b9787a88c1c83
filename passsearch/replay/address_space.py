"""Keeps the recorded addresses free in the replay process.

Address randomisation nearly always leaves them free. Where it is off, a placeholder keeps Python's own
libraries away. The driver reads the memory map once, so the placeholder must go before the driver starts.
"""

import ctypes
import mmap
from collections.abc import Iterable

Range = tuple[int, int]

# The driver honours a requested address only on a boundary of its own blocks.
RESERVATION_BYTES = 32 << 20
# Room above a placeholder for what the driver maps as it starts.
HEADROOM_BYTES = 64 << 20
_MAP_FIXED_NOREPLACE, _MAP_NORESERVE = 0x100000, 0x4000


def covering(ranges: Iterable[Range], granule: int) -> list[Range]:
    """The fewest ranges of whole granules that cover these, in order."""
    merged: list[Range] = []
    for start, end in sorted((start // granule * granule, -(-end // granule) * granule) for start, end in ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def hold(start: int, end: int) -> bool:
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_size_t
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED_NOREPLACE | _MAP_NORESERVE
    address = libc.mmap(ctypes.c_size_t(start), ctypes.c_size_t(end - start), 0, flags, -1, ctypes.c_long(0))
    if address not in (start, ctypes.c_size_t(-1).value):
        # An old kernel takes the address as a mere hint.
        release(address, address + end - start)
    return bool(address == start)


def release(start: int, end: int) -> None:
    ctypes.CDLL(None).munmap(ctypes.c_size_t(start), ctypes.c_size_t(end - start))
