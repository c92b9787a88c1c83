"""A kernel's integers and addresses for all threads of a block at once, as far as the IR alone gives them."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from passsearch.analysis.arguments import gep_offset
from passsearch.analysis.ranges import REGISTER
from passsearch.analysis.shared_arrays import CASTS
from passsearch.formats.document import Dim3
from passsearch.llvm.c_api import llvm
from passsearch.llvm.module import Module
from passsearch.llvm.types import TypeKind
from passsearch.llvm.values import Kind, Op, Value
from passsearch.nvidia.limits import WARP_SIZE

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Certainty(IntEnum):
    KNOWN = 0
    # Right but for a part that all threads share, such as an argument, which is taken for 0.
    GUESSED = 1
    UNKNOWN = 2


class Lanes(NamedTuple):
    """Sign-extended, so that true is -1."""

    values: Integers
    certainty: Certainty


def _nonzero(divisor: Any) -> Any:
    return np.where(divisor == 0, 1, divisor)


def _signed_divide(left: Any, right: Any) -> Any:
    return (left - np.fmod(left, _nonzero(right))) // _nonzero(right)


_SIGNED: dict[int | str, Callable[..., Any]] = {
    Op.ADD: np.add, Op.SUB: np.subtract, Op.MUL: np.multiply, Op.AND: np.bitwise_and, Op.OR: np.bitwise_or,
    Op.XOR: np.bitwise_xor, Op.SHL: np.left_shift, Op.ASHR: np.right_shift, Op.SDIV: _signed_divide,
    Op.SREM: lambda left, right: np.fmod(left, _nonzero(right)),
    Op.SELECT: lambda condition, left, right: np.where(condition != 0, left, right),
    **dict.fromkeys((Op.SEXT, Op.TRUNC, *CASTS), np.positive),
    "smin": np.minimum, "smax": np.maximum, "abs": lambda value, _: np.abs(value),
}  # fmt: skip
_UNSIGNED: dict[int | str, Callable[..., Any]] = {
    Op.ZEXT: np.positive, Op.LSHR: np.right_shift, "umin": np.minimum, "umax": np.maximum,
    Op.UDIV: lambda left, right: left // _nonzero(right), Op.UREM: lambda left, right: left % _nonzero(right),
}  # fmt: skip
# LLVM's predicates in their order, from 32. The last four are signed.
_FIRST_PREDICATE, _FIRST_SIGNED = 32, 38
_COMPARISONS = (np.equal, np.not_equal, *(np.greater, np.greater_equal, np.less, np.less_equal) * 2)
_ADDITIVE = (Op.ADD, Op.SUB, Op.OR, Op.GEP, Op.SELECT, Op.ICMP, "smin", "smax", "umin", "umax")


class Formula(NamedTuple):
    inputs: list[Value]
    compute: Callable[..., Any]
    # Whether a guessed input leaves the differences between threads as they are.
    is_additive: bool


class LaneValues:
    def __init__(self, module: Module, block: Dim3, addresses: dict[Value, int]) -> None:
        self._module = module
        threads = np.arange(block[0] * block[1] * block[2])
        self._zero = np.zeros_like(threads)
        indices = (threads % block[0], threads // block[0] % block[1], threads // (block[0] * block[1]))
        self._registers = {f"tid.{axis}": index for axis, index in zip("xyz", indices, strict=True)}
        self._registers |= {"laneid": threads % WARP_SIZE, "warpsize": self._zero + WARP_SIZE}
        self._known = {value: Lanes(self._zero + start, Certainty.KNOWN) for value, start in addresses.items()}
        self._formulas: dict[Value, Formula | None] = {}

    def __getitem__(self, value: Value) -> Lanes:
        if value not in self._known:
            self._known[value] = self._evaluate(value) if self.formula(value) else self._source(value)
        return self._known[value]

    def run(self, instruction: Value, mask: Mask) -> None:
        self.assign(instruction, self._evaluate(instruction), mask)

    def assign(self, value: Value, new: Lanes, mask: Mask) -> None:
        old = self._known.get(value)
        self._known[value] = Lanes(np.where(mask, new.values, old.values), new.certainty) if old else new

    def formula(self, value: Value) -> Formula | None:
        """None for a value that does not follow from others."""
        if value not in self._formulas:
            is_scalar = value.type.kind in (TypeKind.INTEGER, TypeKind.POINTER) and _bits(value) <= 64
            self._formulas[value] = self._find_formula(value) if is_scalar else None
        return self._formulas[value]

    def _source(self, value: Value) -> Lanes:
        if (constant := value.integer) is not None:
            return Lanes(self._zero + constant, Certainty.KNOWN)
        name = value.called_name
        if (register := self._registers.get(name.removeprefix(REGISTER))) is not None:
            return Lanes(register, Certainty.KNOWN)
        is_shared_by_all = value.kind != Kind.INSTRUCTION or name.startswith(REGISTER)
        if value.op == Op.LOAD:
            pointer = value.operand(0)
            while pointer.op == Op.GEP and not gep_offset(self._module, pointer).terms:
                pointer = pointer.operand(0)
            is_shared_by_all = pointer.kind == Kind.ARGUMENT
        return Lanes(self._zero, Certainty.GUESSED if is_shared_by_all else Certainty.UNKNOWN)

    def _evaluate(self, value: Value) -> Lanes:
        formula = self.formula(value)
        assert formula
        inputs = [self[source] for source in formula.inputs]
        certainty = max(lanes.certainty for lanes in inputs)
        if certainty == Certainty.GUESSED and not formula.is_additive and len(inputs) == 2:
            pairs = (inputs, inputs[::-1])
            if any(one.certainty and np.ptp(other.values) for one, other in pairs):
                certainty = Certainty.UNKNOWN
        return Lanes(formula.compute(*(lanes.values for lanes in inputs)), certainty)

    def _find_formula(self, value: Value) -> Formula | None:
        if value.op == Op.GEP:
            constant, terms = gep_offset(self._module, value)

            def address(base: Any, *indices: Any) -> Any:
                return sum((index * term[1] for index, term in zip(indices, terms, strict=True)), base + constant)

            return Formula([value.operand(0), *(index for index, _ in terms)], address, True)
        name = value.called_name
        key: int | str = name.split(".")[1] if name.startswith("llvm.") else value.op
        is_unsigned, operation = key in _UNSIGNED, _SIGNED.get(key) or _UNSIGNED.get(key)
        if key == Op.ICMP:
            predicate = llvm().GetICmpPredicate(value.ref)
            is_unsigned, operation = predicate < _FIRST_SIGNED, _COMPARISONS[predicate - _FIRST_PREDICATE]
        if operation is None:
            return None
        inputs = value.arguments if name else value.operands
        spare, low_bits = 64 - _bits(value), np.uint64((1 << min(64, _bits(inputs[0]))) - 1)

        def compute(*operands: Any) -> Any:
            result = operation(*(o.view(np.uint64) & low_bits for o in operands) if is_unsigned else operands)
            return result.astype(np.int64) << spare >> spare

        return Formula(inputs, compute, key in _ADDITIVE)


def _bits(value: Value) -> int:
    return value.type.bits if value.type.kind == TypeKind.INTEGER else 64
