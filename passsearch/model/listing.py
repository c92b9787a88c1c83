"""A kernel's PTX as basic blocks of instructions."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from passsearch.analysis.control.flow import Nest, loop_nest
from passsearch.errors import DeclinedError
from passsearch.nvidia.ptx import PtxModule

_STATEMENT = re.compile(r"[\s{}]*(?:([\w$]+):(?!:)|(?:@(!?)(\S+)\s+)?([\w.:]+)([^;]*);)")
_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|[^,\s]+")
_WORD = re.compile(r"[^\s{},|]+")
_WITHOUT_RESULT = frozenset({"st", "red", "bra", "bar", "barrier", "call", "prefetch", "cp", "nanosleep"})
_JUMPS = frozenset({"bra", "ret", "exit", "trap"})
ACCESSES = frozenset({"ld", "ldu", "st", "atom", "red"})


class Instruction(NamedTuple):
    op: str
    modifiers: tuple[str, ...]
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    # The predicate, or the empty text.
    guard: str
    is_negated: bool
    # An access's address: a register or a symbol, and an offset.
    base: str
    offset: int

    @property
    def space(self) -> str:
        """Empty for a generic address."""
        return _space(self.modifiers)

    @property
    def element_bytes(self) -> int:
        return _bytes(self.modifiers[-1])

    @property
    def width(self) -> int:
        return self.element_bytes * max(1, len(self.inputs if self.op == "st" else self.outputs))


@cache
def _space(modifiers: tuple[str, ...]) -> str:
    spaces = (word.partition("::")[0] for word in modifiers)
    return next((word for word in spaces if word in ("global", "shared", "local", "const", "param")), "")


@cache
def _bytes(kind: str) -> int:
    return int(re.sub(r"\D|x2$", "", kind) or 32) // 8


@dataclass
class Block:
    """Lanes go to `target` where the last instruction jumps, and else to `following`. None leaves the kernel."""

    instructions: list[Instruction] = field(default_factory=list)
    jump: Instruction | None = None
    target: int | None = None
    following: int | None = None

    @property
    def successors(self) -> list[int]:
        return [block for block in (self.target, self.following) if block is not None]


class Listing:
    """Raises DeclinedError for control flow that cannot be followed."""

    def __init__(self, ptx: str, symbol: str) -> None:
        self.symbol = symbol
        self.blocks = _blocks(PtxModule(ptx).symbols[symbol].split_entry()[2])
        self.nest: Nest = loop_nest(0, {number: block.successors for number, block in enumerate(self.blocks)})
        self.instructions = [instruction for block in self.blocks for instruction in block.instructions]
        self._definitions: dict[str, list[Instruction]] = defaultdict(list)
        for instruction in self.instructions:
            for output in instruction.outputs:
                self._definitions[output].append(instruction)

    def sources(self, registers: Iterable[str], through: frozenset[str] | None = None) -> set[str]:
        """These, and all that they are computed from: by any operation, or only by those named."""
        found = set(registers)
        waiting = list(found)
        while waiting:
            for instruction in self._definitions.get(waiting.pop(), ()):
                if through is None or instruction.op in through:
                    fresh = {*instruction.inputs, instruction.base, instruction.guard} - found
                    found |= fresh
                    waiting += fresh
        return found


def _blocks(body: str) -> list[Block]:
    blocks, labels = [Block()], {}
    for label, negation, guard, name, operands in _STATEMENT.findall(body):
        if label:
            if blocks[-1].instructions or len(blocks) == 1:
                blocks.append(Block())
            labels[label] = len(blocks) - 1
        elif not name.startswith("."):
            instruction = _instruction(name, operands, guard, bool(negation))
            blocks[-1].instructions.append(instruction)
            if instruction.op in _JUMPS:
                blocks[-1].jump = instruction
                blocks.append(Block())
    for number, block in enumerate(blocks[:-1]):
        if block.jump and block.jump.op == "bra":
            block.target = labels.get(block.jump.inputs[0])
        if not block.jump or block.jump.guard:
            block.following = number + 1
    return blocks


def _instruction(name: str, text: str, guard: str, is_negated: bool) -> Instruction:
    op, *modifiers = name.split(".")
    if op == "brx":
        raise DeclinedError("it jumps through a table")
    operands, base, offset = _OPERAND.findall(text), "", 0
    if "[" in text:
        address = next(operand for operand in operands if operand[0] == "[")
        operands.remove(address)
        base, _, added = address[1:-1].replace(" ", "").partition("+")
        offset = int(added) if added.lstrip("-").isdigit() else 0
    outputs = _WORD.findall(operands.pop(0)) if operands and op not in _WITHOUT_RESULT else []
    inputs = _WORD.findall(" ".join(operands)) if "{" in text else operands
    return Instruction(op, tuple(modifiers), tuple(outputs), tuple(inputs), guard, is_negated, base, offset)
