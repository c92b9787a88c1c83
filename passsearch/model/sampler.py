"""Follows sample warps through a kernel's PTX, counting the blocks that they run and the memory that they touch.

Only what addresses and branches depend on is computed, and most turns of a counted loop are skipped. So a sample
takes milliseconds however long the kernel runs, and serves every route.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from passsearch.analysis.banks import warp_wavefronts
from passsearch.analysis.control.flow import Nest, flattened
from passsearch.errors import DeclinedError
from passsearch.formats.document import Dim3
from passsearch.model import memory as windows
from passsearch.model.lanes import ZEROS, Lanes, constant, evaluate, typed
from passsearch.model.listing import ACCESSES, Instruction, Listing
from passsearch.model.memory import RecordedMemory
from passsearch.nvidia.limits import WARP_SIZE

_MAX_STEPS = 100_000
_LOGIC = frozenset({"and", "or", "xor", "not", "mov"})
_SECTOR_BITS, _LINE_BITS = 5, 7

# Each basic block's runs by its number, and the memory traffic by name.
Counts = Counter[int | str]


class _Turn(NamedTuple):
    """The state at a loop's head."""

    active: Lanes
    registers: dict[str, Lanes]
    margins: dict[str, Lanes | None]
    counts: Counts


class Sampler:
    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        accesses = [i for i in listing.instructions if i.op in ACCESSES]
        jumps = [block.jump for block in listing.blocks if block.jump]
        needed = listing.sources(name for i in (*accesses, *jumps) for name in (i.base, i.guard))
        # A value that steers the kernel may pass through memory.
        steering = {i.space for i in accesses if "nc" not in i.modifiers and not needed.isdisjoint(i.outputs)}
        self.followed_spaces = steering - {"param", "const"}
        stores = (i for i in accesses if i.op == "st" and i.space in self.followed_spaces)
        self.needed = listing.sources([*needed, *(name for store in stores for name in store.inputs)])
        self.steps = [
            [i for i in block.instructions if i.op in ACCESSES or not self.needed.isdisjoint(i.outputs)]
            for block in listing.blocks
        ]
        self._exits: dict[int, set[str]] = {}

    def sample(self, memory: RecordedMemory, grid: Dim3, block: Dim3, place: Dim3, warps: range) -> list[Counts]:
        """Warps of the block at `place`. A later one's `new sectors` leave out what the earlier ones loaded."""
        loaded: set[int] = set()
        samples = []
        for warp in warps:
            walk = _Walk(self, memory, loaded)
            with np.errstate(all="ignore"):
                walk.start(grid, block, place, warp)
            samples.append(walk.counts)
        return samples

    def exits(self, loop: Nest) -> set[str]:
        """The predicates that decide whether lanes leave a loop; none if that depends on what the loop loads."""
        if id(loop) not in self._exits:
            inside = set(flattened(loop))
            blocks = [self.listing.blocks[number] for number in inside]
            guards = [b.jump.guard for b in blocks if b.jump and b.jump.guard and not {b.target, b.following} <= inside]
            loads = (i for b in blocks for i in b.instructions if i.op in ACCESSES and i.space != "param")
            is_counted = self.listing.sources(guards).isdisjoint(name for load in loads for name in load.outputs)
            self._exits[id(loop)] = self.listing.sources(guards, _LOGIC) if is_counted else set()
        return self._exits[id(loop)]


class _Walk:
    def __init__(self, sampler: Sampler, memory: RecordedMemory, loaded: set[int]) -> None:
        self._sampler, self._memory, self._loaded = sampler, memory, loaded
        self._registers: dict[str, Lanes] = {}
        # For each predicate, the difference of the integers that it compared.
        self._margins: dict[str, Lanes | None] = {}
        self._waiting: dict[int, Lanes] = {}
        self._stored: dict[tuple[int, int], int] = {}
        self._constants: dict[str, Lanes] = {}
        self.counts: Counts = Counter()
        self._steps_left = _MAX_STEPS

    def start(self, grid: Dim3, block: Dim3, place: Dim3, warp: int) -> None:
        lane = np.arange(WARP_SIZE, dtype=np.uint64)
        thread = lane + WARP_SIZE * warp
        indices = (thread % block[0], thread // block[0] % block[1], thread // (block[0] * block[1]))
        for name, values in {"tid": indices, "ntid": block, "ctaid": place, "nctaid": grid}.items():
            self._constants |= {f"%{name}.{axis}": ZEROS + value for axis, value in zip("xyz", values, strict=True)}
        self._constants |= {"%laneid": lane, "%warpid": ZEROS + warp, "WARP_SZ": ZEROS + WARP_SIZE}
        self._waiting[0] = indices[2] < block[2]
        self._run(self._sampler.listing.nest)

    def _run(self, nest: Nest) -> None:
        for item in nest:
            if isinstance(item, list):
                self._loop(item)
            elif (active := self._waiting.pop(item, None)) is not None:
                self._block(item, active)

    def _loop(self, loop: Nest) -> None:
        head, exits = loop[0], self._sampler.exits(loop)
        assert isinstance(head, int)
        turns: list[_Turn] = []
        while (active := self._waiting.get(head)) is not None:
            margins = {name: self._margins[name] for name in exits if name in self._margins}
            turns = [*turns[-2:], _Turn(active, dict(self._registers), margins, self.counts.copy())]
            if len(turns) == 3 and self._skip(*turns):
                turns = []
            self._run(loop)

    def _skip(self, first: _Turn, second: _Turn, third: _Turn) -> bool:
        """Goes on to the last turn before any lane could leave, if the last two turns show when that is."""
        if not (count := _turns_left(first, second, third)):
            return False
        for name, now in third.registers.items():
            before, earlier = second.registers.get(name), first.registers.get(name)
            if before is None or before is now or now.dtype == bool:
                continue
            step = now - before.astype(now.dtype)
            if earlier is None or (step == before.astype(now.dtype) - earlier.astype(now.dtype))[third.active].all():
                self._registers[name] = now + step * np.uint64(count).astype(now.dtype)
        self.counts.update({name: (runs - second.counts[name]) * count for name, runs in third.counts.items()})
        return True

    def _block(self, number: int, active: Lanes) -> None:
        block, steps, is_whole = self._sampler.listing.blocks[number], self._sampler.steps[number], bool(active.all())
        self.counts[number] += 1
        self._steps_left -= len(steps) + 10
        if self._steps_left < 0:
            raise DeclinedError("a sampled warp runs too long in loops whose ends depend on data")
        for step in steps:
            lanes = self._guarded(step, active)
            if step.op in ACCESSES:
                results = self._access(step, lanes)
            else:
                inputs = [self._value(name) for name in step.inputs]
                results = list(evaluate(step, inputs))
                if step.op == "setp":
                    self._margins[step.outputs[0]] = _margin(step, inputs)
            for name, result in zip(step.outputs, results, strict=False):
                old = None if is_whole and lanes is active else self._registers.get(name)
                self._registers[name] = result if old is None else np.where(lanes, result, old)
        jumping = self._guarded(block.jump, active) if block.jump else np.zeros_like(active)
        for successor, lanes in ((block.target, jumping), (block.following, active & ~jumping)):
            if successor is not None and lanes.any():
                self._waiting[successor] = lanes | self._waiting.get(successor, lanes)

    def _guarded(self, instruction: Instruction, active: Lanes) -> Lanes:
        if not instruction.guard:
            return active
        passing: Lanes = active & ((self._value(instruction.guard) != 0) ^ instruction.is_negated)
        return passing

    def _value(self, name: str) -> Lanes:
        if (value := self._registers.get(name)) is None and (value := self._constants.get(name)) is None:
            if name.startswith(("%", "!")):
                return ZEROS
            if (value := constant(name)) is None:
                value = ZEROS + self._memory.address_of(name, self._sampler.listing.symbol)
            self._constants[name] = value
        return value

    def _access(self, step: Instruction, active: Lanes) -> list[Lanes]:
        base, size, is_store = self._value(step.base), step.element_bytes, step.op == "st"
        addresses = (base.astype(np.int64) + step.offset).astype(np.uint32 if base.itemsize == 4 else np.int64)
        touched = addresses[active].tolist()
        if not touched:
            return []
        space = step.space or _space_at(touched[0])
        self._count(step, space, touched)
        if space == "shared":
            self.counts["wavefronts"] += warp_wavefronts(np.where(active, addresses.astype(np.int64), -1), step.width)
        is_followed = is_store and step.space in self._sampler.followed_spaces
        if not is_followed and self._sampler.needed.isdisjoint(step.outputs):
            return []
        places = zip(touched, np.flatnonzero(active).tolist() if space == "local" else [0] * len(touched), strict=True)
        if is_followed:
            values = zip(*(self._value(name)[active].tolist() for name in step.inputs), strict=True)
            for (address, owner), parts in zip(places, values, strict=True):
                self._stored |= {(address + size * index, owner): part for index, part in enumerate(parts)}
            return []
        keys, results = list(places), []
        for start in range(0, step.width, size):
            read = {
                (at, owner): self._stored.get((at + start, owner)) or self._memory.read(at + start, min(size, 8))
                for at, owner in set(keys)
            }
            results.append(ZEROS.copy())
            results[-1][active] = [read[key] for key in keys]
        is_signed = step.modifiers[-1].startswith("s")
        return [typed(lanes, step.modifiers[-1]).astype(np.uint64) if is_signed else lanes for lanes in results]

    def _count(self, step: Instruction, space: str, touched: list[int]) -> None:
        if space == "global":
            sectors = {address >> _SECTOR_BITS for address in touched}
            self.counts["lines"] += len({sector >> _LINE_BITS - _SECTOR_BITS for sector in sectors})
            if step.op in ("ld", "ldu"):
                self.counts["loaded sectors"] += len(sectors)
                self.counts["new sectors"] += len(sectors - self._loaded)
                self._loaded |= sectors
            else:
                self.counts["stored sectors"] += len(sectors)
        elif space == "local":
            self.counts["local words"] += -(-step.width // 4)


def _space_at(address: int) -> str:
    if windows.SHARED <= address < windows.END:
        return "shared" if address < windows.LOCAL else "local" if address < windows.PARAMETERS else "param"
    return "global"


def _margin(comparison: Instruction, inputs: list[Lanes]) -> Lanes | None:
    kind = comparison.modifiers[-1]
    if kind[0] not in "bsu":
        return None
    # Counters often rise from below zero, whatever the comparison's type says.
    difference: Lanes = typed(inputs[0], f"s{kind[1:]}").astype(np.int64) - typed(inputs[1], f"s{kind[1:]}")
    return difference


def _turns_left(first: _Turn, second: _Turn, third: _Turn) -> int:
    if not np.array_equal(first.active, third.active):
        return 0
    limits = []
    for name, now in third.margins.items():
        before = second.margins.get(name)
        if now is None or before is None:
            return 0
        step, left = (now - before)[third.active], now[third.active]
        if (nearing := np.sign(step) * np.sign(left) < 0).any():
            limits.append(int((-left[nearing] // step[nearing]).min()))
    return max(0, min(limits, default=0) - 1)
