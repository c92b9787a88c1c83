"""A linalg kernel's operations as plain numbers, and which of their dimensions threads can divide among them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from passsearch.errors import CompileError
from passsearch.formats.guard import SMALL_LIMIT
from passsearch.formats.options.tiling import MAX_RANK

# A sum of loop counters, as pairs of a loop and its factor.
Subscript = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Operand:
    """A memref of an operation."""

    position: int
    parameter: int
    subscripts: tuple[Subscript, ...]
    element_bytes: int
    is_written: bool

    @property
    def loops(self) -> list[int | None]:
        """For each subscript, the loop whose counter it is, if it is just that."""
        return [terms[0][0] if len(terms) == 1 and terms[0][1] == 1 else None for terms in self.subscripts]

    def uses(self, loop: int) -> bool:
        return any(used == loop for terms in self.subscripts for used, _ in terms)

    def shape(self, turns: Sequence[int]) -> list[int]:
        """Of the part that so many turns of each loop reach."""
        return [1 + sum(factor * (turns[loop] - 1) for loop, factor in terms) for terms in self.subscripts]


@dataclass(frozen=True)
class Nest:
    """One operation."""

    turns: tuple[int, ...]
    reductions: tuple[int, ...]
    operands: tuple[Operand, ...]

    @property
    def parallel(self) -> list[int]:
        """In the order of the first result's subscripts."""
        result = next(operand for operand in self.operands if operand.is_written)
        return [loop for loop in result.loops if loop is not None]

    @property
    def streamed(self) -> list[Operand]:
        """The inputs that the outermost reduction moves through."""
        return [operand for operand in self.operands if self.reductions and operand.uses(self.reductions[0])]

    def with_leading(self, sizes: Sequence[int], others: Sequence[int]) -> list[int]:
        """A number for each loop: `sizes` for the leading parallel ones."""
        given = dict(zip(self.parallel, sizes, strict=False))
        return [given.get(loop, other) for loop, other in enumerate(others)]


def shared_extents(name: str, nests: Sequence[Nest]) -> tuple[int, ...]:
    """Of the leading subscripts of all that is written, as far as no operation looks from one point to another."""
    for nest in nests:
        _check(name, nest)
    written = {operand.parameter for nest in nests for operand in nest.operands if operand.is_written}
    extents: list[int] = []
    for place in range(min(MAX_RANK, *(len(nest.parallel) for nest in nests))):
        touched = ((nest, operand) for nest in nests for operand in nest.operands if operand.parameter in written)
        turns = {nest.turns[nest.parallel[place]] for nest in nests}
        if len(turns) > 1 or any(o.loops[place : place + 1] != [nest.parallel[place]] for nest, o in touched):
            break
        extents += turns
    if not extents:
        raise CompileError(
            f"the operations of {name} share no parallel dimension that leads the subscripts of all that they write. "
            "Give each its own function."
        )
    if math.prod(extents) > SMALL_LIMIT:
        raise CompileError(f"{name} would need over {SMALL_LIMIT} threads")
    return tuple(extents)


def _check(name: str, nest: Nest) -> None:
    parallel = set(range(len(nest.turns))) - set(nest.reductions)
    results = [operand for operand in nest.operands if operand.is_written]
    if not results or any(len(result.loops) != len(parallel) or set(result.loops) != parallel for result in results):
        raise CompileError(
            f"in {name}, each result's subscripts must be its operation's parallel dimensions, once each"
        )
    for result, other in itertools.product(results, nest.operands):
        is_in_place = not (other.is_written or nest.reductions) and other.subscripts == result.subscripts
        if other is not result and other.parameter == result.parameter and not is_in_place:
            raise CompileError(f"an operation of {name} takes one memref twice, and writes what another point may use")
