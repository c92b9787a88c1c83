"""Tells LLVM the arguments that choose a kernel's way: booleans, pointers that may be null, and compared floats."""

import math
import struct
import sys
from collections.abc import Iterator, Sequence
from typing import Literal, Self, cast

from pydantic import model_validator

from passsearch.analysis.arguments import argument_values
from passsearch.analysis.floats.constants import PossibleConstants
from passsearch.analysis.summary import KernelSummary
from passsearch.errors import DeclinedError
from passsearch.formats.guard import Argument
from passsearch.formats.recording import Launch
from passsearch.guard.conditions import Condition, Equals, HasFloat, IsNull
from passsearch.llvm.builder import Builder, truth
from passsearch.llvm.module import KernelIr, Module
from passsearch.llvm.types import FLOATS, TypeKind
from passsearch.llvm.values import Kind, Op, Predicate, Value
from passsearch.transforms.choices import Choice, Generality, Opening, Situation, Survey
from passsearch.transforms.facts.joint import JointFact
from passsearch.transforms.registry import transform_of
from passsearch.transforms.transform import ParticularTransform, Rewriting, Steps

_TOPIC = "switches"
_CODES, _LEAST_NORMAL = {4: "<f", 8: "<d"}, {4: 2.0**-126, 8: sys.float_info.min}


class _Switch(JointFact, ParticularTransform, Argument):
    REPEATS = True
    PART = TOPIC = _TOPIC

    def fits(self, module: Module, value: Value) -> bool:
        raise NotImplementedError

    def holds(self, launch: Launch) -> bool:
        return all(condition.admits(launch) for condition in self.conditions())

    def values(self, work: Rewriting) -> list[Value]:
        found = [value for value, slot in argument_values(work.module, work.kernel).items() if slot == self.slot]
        if not (found := [value for value in found if self.fits(work.module, value)]):
            raise DeclinedError(f"parameter {self.parameter} has nothing at {self.offset} that {self.NAME} could mean")
        return found

    @classmethod
    def brief(cls, steps: Sequence[Self]) -> str:
        return f"{cls.NAME} arguments: {len(steps)}"


class Flag(_Switch):
    NAME = "flag"
    SUMMARY = "Takes a boolean argument to have one value, at any size."
    value: bool

    def fits(self, module: Module, value: Value) -> bool:
        return _is_flag(value)

    def rewrite(self, work: Rewriting) -> None:
        for value in self.values(work):
            value.replace_with(Value.constant(value.type, self.value))

    def conditions(self) -> Sequence[Condition]:
        return [Equals(parameter=self.parameter, offset=self.offset, size=1, value=int(self.value))]

    @classmethod
    def survey(cls, ir: KernelIr, summary: KernelSummary, launch: Launch) -> Survey:
        return Survey((tuple(dict.fromkeys(step.stored for step in _switches(*ir.open(), launch))),))

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        """All that hold in every recording; and without the floats, which more often change."""
        found = (cast(_Switch, transform_of(step)) for steps in situation.survey.offers for step in steps)
        every: Steps = tuple(step for step in found if all(map(step.holds, situation.launches)))
        lasting = tuple(step for step in every if not isinstance(step, Float))
        openings = [Opening(every, Generality.ALL_SIZES)] * (every != lasting)
        values = list(dict.fromkeys([(), lasting, every]))
        return [Choice(_TOPIC, values, favourites=(every, lasting, ()), openings=openings)] * bool(every)

    @classmethod
    def parting(cls, summary: KernelSummary, faster: Sequence[Launch], slower: Sequence[Launch]) -> Self | None:
        places = (argument.slot for argument in summary.integers if argument.size == 1)
        flags = (cls(parameter=p, offset=offset, value=value) for p, offset in places for value in (False, True))
        return next((f for f in flags if all(map(f.holds, faster)) and not any(map(f.holds, slower))), None)


class Null(_Switch):
    NAME = "null"
    SUMMARY = "Takes a pointer argument to be null, or not to be."
    value: bool = True

    def fits(self, module: Module, value: Value) -> bool:
        return value.type.kind == TypeKind.POINTER

    def rewrite(self, work: Rewriting) -> None:
        """Only its tests learn this. LLVM would take code that uses a null pointer never to run."""
        for test in [test for value in self.values(work) for test in _null_tests(value)]:
            test.erase(truth((test.predicate == Predicate.EQ) == self.value))

    def conditions(self) -> Sequence[Condition]:
        return [IsNull(**dict(self))]


class Float(_Switch):
    NAME = "float"
    SUMMARY = "Takes a floating-point argument to have one value, where it is compared or divided by."
    GENERALITY = Generality.FEW_SIZES
    size: Literal[4, 8]
    value: float

    @model_validator(mode="after")
    def _ordinary(self) -> Self:
        if not _is_ordinary(self.value, self.size):
            raise ValueError("the value must be 0, or a finite number of that size that is not denormal")
        return self

    @property
    def bits(self) -> int:
        return int.from_bytes(struct.pack(_CODES[self.size], self.value), "little")

    def fits(self, module: Module, value: Value) -> bool:
        return value.type.kind in FLOATS and module.size_of(value.type) == self.size

    def rewrite(self, work: Rewriting) -> None:
        """Other arithmetic gains nothing from a constant, and LLVM would drop some that flushes denormals."""
        for value in self.values(work):
            constant = Value.real(value.type, self.value)
            for user in _telling_uses(work.module, value):
                user.replace_operand(
                    value, Builder(work.module, user).hidden(constant) if user.op == Op.FDIV else constant
                )

    def conditions(self) -> Sequence[Condition]:
        return [HasFloat(parameter=self.parameter, offset=self.offset, size=self.size, bits=self.bits)]


def _is_flag(value: Value) -> bool:
    return value.type.kind == TypeKind.INTEGER and value.type.bits <= 8


def _null_tests(pointer: Value) -> list[Value]:
    tests = (user for user in dict.fromkeys(pointer.users) if user.op == Op.ICMP)
    equalities = (test for test in tests if test.predicate in (Predicate.EQ, Predicate.NE))
    return [test for test in equalities if any(operand.kind == Kind.NULL for operand in test.operands)]


def _telling_uses(module: Module, number: Value) -> list[Value]:
    """A quotient of two constants could reach an approximate instruction, which ptxas would then work out exactly."""
    constants = PossibleConstants(module)

    def divides(user: Value) -> bool:
        return user.op == Op.FDIV and user.operand(0) != number and not constants[user.operand(0)]

    return [user for user in dict.fromkeys(number.users) if user.op == Op.FCMP or divides(user)]


def _is_ordinary(number: float, size: int) -> bool:
    largest = sys.float_info.max if size == 8 else (2 - 2.0**-23) * 2.0**127
    return not number or (math.isfinite(number) and _LEAST_NORMAL[size] <= abs(number) <= largest)


def _switches(module: Module, kernel: Value, launch: Launch) -> Iterator[_Switch]:
    for value, (parameter, offset) in sorted(argument_values(module, kernel).items(), key=lambda item: item[1]):
        slot, size = (parameter, offset), module.size_of(value.type)
        if _is_flag(value) and value.users and launch.integer(slot, 1) < 2:
            yield Flag(parameter=parameter, offset=offset, value=bool(launch.integer(slot, 1)))
        elif value.type.kind == TypeKind.POINTER and _null_tests(value):
            yield Null(parameter=parameter, offset=offset, value=not launch.integer(slot))
        elif value.type.kind in FLOATS and _telling_uses(module, value):
            (number,) = struct.unpack(_CODES[size], launch.integer(slot, size).to_bytes(size, "little"))
            if _is_ordinary(number, size):
                yield Float.model_validate({"parameter": parameter, "offset": offset, "size": size, "value": number})
