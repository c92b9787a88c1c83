"""What a kernel takes of a multiprocessor, as `ptxas -v` tells it."""

import re
from dataclasses import dataclass

from passsearch.errors import CompileError
from passsearch.nvidia.assemble import Assembler
from passsearch.processes import DEFAULT_SECONDS

_FIGURES = re.compile(r".*\n(?:.*\n)*?.*Used \d+ registers.*")


@dataclass(frozen=True)
class Resources:
    """Registers and bytes for a thread, but shared memory for a block."""

    registers: int
    spill_stores: int
    spill_loads: int
    stack: int
    shared: int


def measure_resources(assembler: Assembler, ptx: str, symbol: str) -> Resources:
    return _parse(assembler.assemble_with_log(ptx, DEFAULT_SECONDS, link=False, flags=["-v"])[1], symbol)


def assemble_and_measure(assembler: Assembler, ptx: str, symbol: str, seconds: float) -> tuple[bytes, Resources]:
    cubin, log = assembler.assemble_with_log(ptx, seconds, flags=["-v"])
    return cubin, _parse(log, symbol)


def _parse(log: str, symbol: str) -> Resources:
    found = _FIGURES.match(log.partition(f"Function properties for {symbol}\n")[2])
    if not found:
        raise CompileError("ptxas gave no figures for the kernel")

    def figure(unit: str) -> int:
        number = re.search(rf"(\d+) {unit}", found[0])
        return int(number[1]) if number else 0

    return Resources(
        registers=figure("registers"),
        spill_stores=figure("bytes spill stores"),
        spill_loads=figure("bytes spill loads"),
        stack=figure("bytes stack frame"),
        shared=figure("bytes smem"),
    )
