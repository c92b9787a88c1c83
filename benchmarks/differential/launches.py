"""Hostile launches of a random kernel: in place, overlapping, pooled, displaced, at odd sizes, on odd numbers."""

import random
import struct
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmarks.differential.kernels import ALLOCATION_BYTES, MAX_THREADS, ROWS, SIZES, Kernel
from passsearch.formats.recording import Launch

ALLOCATIONS, IMAGES = 6, 2
MEMORY_BYTES = ALLOCATIONS * ALLOCATION_BYTES
# The allocations after those that hold `out`, `a` and `b`.
_TABLE, _BINS = 4, 5
ARRAY_BYTES = _TABLE * ALLOCATION_BYTES
DTYPES: dict[str, Any] = {"float": np.float32, "double": np.float64, "unsigned": np.uint32}
_MAX_COLUMNS = 128


@dataclass(frozen=True)
class Call:
    grid: tuple[int, int]
    block: tuple[int, int]
    w: int
    h: int
    pitch: int
    k: int
    lo: int
    # Of `out`, `a` and `b`, in bytes from the first allocation.
    pointers: tuple[int, ...] = (0, 0, 0)
    image: int = 0
    gain: float = 1.0
    # If so, `extra` is the table, and otherwise null.
    has_extra: bool = False
    turns: bool = False
    shared_bytes: int = 0

    def _values(self, base: int) -> tuple[int, ...]:
        pointers = (*self.pointers, _TABLE * ALLOCATION_BYTES, _BINS * ALLOCATION_BYTES)
        return *(base + pointer for pointer in pointers), self.w, self.h, self.pitch, self.k, self.lo

    def packed(self) -> bytes:
        """As harness.cuh reads it."""
        rest = (self.image, self.gain, self.has_extra, self.turns, self.shared_bytes)
        return struct.pack("<4I5q6if2?h", *self.grid, *self.block, *self._values(0), *rest)

    def launch(self, kernel: Kernel, base: int) -> Launch:
        values = (*self._values(base), self.gain, self.has_extra * (base + _TABLE * ALLOCATION_BYTES), self.turns)
        arguments = [struct.pack(code, value).hex() for code, value in zip("qqqqqiiiiifq?", values, strict=True)]
        passed = ("".join(arguments) + "00" * 7,) if kernel.takes_struct else tuple(arguments)
        return Launch(grid=(*self.grid, 1), block=(*self.block, 1), shared_bytes=self.shared_bytes, arguments=passed)


def random_calls(kernel: Kernel, chance: random.Random, count: int) -> list[Call]:
    """Facts are drawn from the first. Most of the others keep its sizes, so that a variant has a chance to run."""
    home = _sized(kernel, chance)
    calls: list[Call] = []
    for _ in range(count):
        other = _sized(kernel, chance)
        grid, shared = _covering(other.w, other.h, home.block, chance), max(home.shared_bytes, other.shared_bytes)
        resized = replace(other, block=home.block, grid=grid, shared_bytes=shared)
        switch = chance.choice(("k", "k", "gain", "has_extra", "turns"))
        switched = replace(home, **{switch: getattr(other, switch)})
        call = chance.choices((home, switched, resized, other), (14, 3, 3, 1))[0] if calls else home
        calls.append(replace(call, pointers=_pointers(kernel, call, chance), image=chance.randrange(IMAGES)))
    return list(dict.fromkeys(calls))


def _sized(kernel: Kernel, chance: random.Random) -> Call:
    blocks = [(32, 1), (64, 1), (96, 1), (MAX_THREADS, 1)] + [(1, 1), (7, 1), (48, 1)] * (not kernel.cooperates)
    if kernel.is_planar:
        blocks = [(8, 4), (16, 4), (32, 2), (4, 8)] + [(3, 5), (4, 1)] * (not kernel.cooperates)
    h = chance.choice((1, 3, 4, 8)) if kernel.is_planar else 1
    w = chance.choice((1, 16, _MAX_COLUMNS // h, chance.randint(1, _MAX_COLUMNS // h)))
    block = chance.choice(blocks)
    grid = _covering(w, h, block, chance)
    # Extents are tightest where the grid has no thread to spare.
    if chance.random() < 0.4 and block[0] * block[1] <= _MAX_COLUMNS:
        grid = (chance.randint(1, _MAX_COLUMNS // (block[0] * block[1])), 1)
        w, h = grid[0] * block[0], block[1]
    pitch, k = w * h + chance.choice((0, 0, 1, 4)), chance.choice((0, 1, 1, 1, 2, 3, 5))
    lo, gain = chance.choice((1, 2, 100, 3000)), chance.choice((1, 0.5, 0.7, 3, -1, 0))
    shared = SIZES[kernel.element] * (block[0] * block[1] + chance.choice((0, 1))) if kernel.has_dynamic_memory else 0
    has_extra, turns = chance.random() < 0.5, chance.random() < 0.5
    return Call(grid, block, w, h, pitch, k, lo, gain=gain, has_extra=has_extra, turns=turns, shared_bytes=shared)


def _covering(w: int, h: int, block: tuple[int, int], chance: random.Random) -> tuple[int, int]:
    multiple = chance.choice((1, 2, 4))
    return -(-w // (block[0] * multiple)) * multiple, -(-h // block[1])


def _pointers(kernel: Kernel, call: Call, chance: random.Random) -> tuple[int, ...]:
    size = SIZES[kernel.element]
    row, span = call.pitch * size, ROWS * call.pitch * size
    starts = [ALLOCATION_BYTES * slot for slot in chance.sample(range(_TABLE), 3)]
    pool, other = starts[0] + chance.choice((0, 0, size, ALLOCATION_BYTES - 3 * span)), chance.choice((1, 2))
    kind = chance.choices(("apart", "offsets", "one array", "pooled"), (9, 2, 6, 2))[0]
    if kind == "offsets":
        starts = [start + chance.choice((0, size, 16, ALLOCATION_BYTES - span)) for start in starts]
    elif kind == "one array":
        pool += chance.choice((0, span))
        starts[0], starts[other] = chance.sample((pool, pool + row * chance.choice((0, 1, 1, 1, 2, 3))), 2)
    elif kind == "pooled":
        starts = chance.sample([pool + span * place for place in range(3)], 3)
    origin = {"lo": call.lo, f"-{ROWS} * pitch": -ROWS * call.pitch}.get(kernel.origin) or int(kernel.origin)
    pointers = tuple(start - origin * size for start in starts)
    # docs/limits.md: no guard can tell this pointer from that allocation's own.
    is_disguised = kernel.origin == "lo" and any(pointer % ALLOCATION_BYTES == 0 for pointer in pointers)
    return _pointers(kernel, call, chance) if is_disguised else pointers


def memory_images(kernel: Kernel, seed: int) -> list[bytes]:
    """Plain numbers; then with denormals, zeros, infinities, NaNs and the largest number among them."""
    chance, dtype = np.random.default_rng(seed), DTYPES[kernel.element]
    count, integers = ARRAY_BYTES // SIZES[kernel.element], chance.bytes(MEMORY_BYTES - ARRAY_BYTES)
    if kernel.element == "unsigned":
        return [chance.bytes(ARRAY_BYTES) + integers for _ in range(IMAGES)]
    plain, limits = chance.uniform(-4, 4, count).astype(dtype), np.finfo(dtype)
    odd = np.array([limits.tiny / 3, limits.tiny / 999, 0, np.inf, np.nan, limits.max, 1], dtype)
    odd.view(f"u{odd.itemsize}")[4] += 0xABC
    hostile = np.where(chance.random(count) < 0.4, chance.choice(np.concatenate([odd, -odd]), count), plain)
    return [plain.tobytes() + integers, hostile.tobytes() + integers]
