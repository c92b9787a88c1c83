"""What PTX's arithmetic gives for a warp's lanes. It is close enough to find addresses and branches, and no more."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passsearch.model.listing import Instruction
from passsearch.nvidia.limits import WARP_SIZE

# A register: unsigned bits, or truth values.
Lanes = NDArray[Any]

ZEROS: Lanes = np.zeros(WARP_SIZE, np.uint64)
_TYPES: dict[str, np.dtype[Any]] = {
    "pred": np.dtype(bool),
    **{f"f{bits}": np.dtype(f"f{bits // 8}") for bits in (16, 32, 64)},
    **{f"{kind}{bits}": np.dtype(f"{'ui'[kind == 's']}{bits // 8}") for kind in "bus" for bits in (8, 16, 32, 64)},
}
_BITS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_COMPARISONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{"lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge},
}
_ROUNDINGS: dict[str, Callable[..., Any]] = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}
_PLAIN: dict[str, Callable[..., Any]] = {
    **{"add": np.add, "sub": np.subtract, "min": np.minimum, "max": np.maximum, "neg": np.negative, "abs": np.abs},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert, "rem": np.fmod},
    **{"shl": np.left_shift, "shr": np.right_shift, "rcp": np.reciprocal, "sqrt": np.sqrt},
    **{"ex2": np.exp2, "lg2": np.log2, "sin": np.sin, "cos": np.cos, "tanh": np.tanh},
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "div": lambda a, b: a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b,
    "fma": lambda a, b, c: a * b + c,
    "bfe": lambda a, start, length: (a >> start) & ((1 << length) - 1),
    "bfi": lambda a, b, start, length: b & ~(((1 << length) - 1) << start) | (a & ((1 << length) - 1)) << start,
    # A shuffle stands for a value that the lanes share, and a vote for their agreement.
    **dict.fromkeys(("cvta", "shfl", "vote"), lambda a, *_: a),
}


def constant(text: str) -> Lanes | None:
    try:
        number = int(text[2:], 16) if text[:2] in ("0f", "0F", "0d", "0D") else int(text.rstrip("U"), 0)
    except ValueError:
        return None
    return np.full(WARP_SIZE, number % (1 << 64), np.uint64)


def typed(lanes: Lanes, name: str) -> Lanes:
    kind = _TYPES.get(name, _BITS[4])
    if kind.kind == "f":
        return lanes.astype(_BITS[kind.itemsize], copy=False).view(kind)
    return lanes.astype(kind, copy=False)


def evaluate(instruction: Instruction, inputs: Sequence[Lanes]) -> Sequence[Lanes]:
    """An operation that is not known gives zeros."""
    op, modifiers = instruction.op, instruction.modifiers
    if op == "mov":
        return _move(instruction, inputs)
    if op == "selp":
        return [np.where(inputs[2], inputs[0], inputs[1])]
    values = [typed(lanes, modifiers[-1]) for lanes in inputs] if modifiers else []
    try:
        if op == "setp":
            truth = _COMPARISONS[modifiers[0].removesuffix("u")](*values[:2])
            return [truth, ~truth]
        if op in ("mul", "mad", "mul24", "mad24"):
            result = _product(values[0], values[1], modifiers[0])
            if len(values) > 2:
                result = result + (inputs[2].astype(result.dtype) if modifiers[0] == "wide" else values[2])
        else:
            result = _convert(values[0], modifiers) if op == "cvt" else _PLAIN[op](*values)
    except (KeyError, TypeError, IndexError):
        return [ZEROS] * len(instruction.outputs)
    return [result if result.dtype == bool else result.view(_BITS[result.itemsize])]


def _product(first: Lanes, second: Lanes, part: str) -> Any:
    if part not in ("wide", "hi"):
        return first * second
    if first.itemsize == 8:
        return np.array([a * b >> 64 for a, b in zip(first.tolist(), second.tolist(), strict=True)], first.dtype)
    whole = first.astype(f"{first.dtype.kind}{2 * first.itemsize}") * second
    return whole if part == "wide" else (whole >> 8 * first.itemsize).astype(first.dtype)


def _convert(value: Lanes, modifiers: tuple[str, ...]) -> Any:
    if rounding := _ROUNDINGS.get(modifiers[0]):
        value = rounding(value)
    return (np.clip(value, 0, 1) if "sat" in modifiers else value).astype(_TYPES[modifiers[-2]])


def _move(instruction: Instruction, inputs: Sequence[Lanes]) -> Sequence[Lanes]:
    """It also packs and unpacks."""
    parts = max(len(inputs), len(instruction.outputs))
    if parts == 1:
        return [inputs[0] != 0] if instruction.modifiers[-1] == "pred" else inputs
    bits = 8 * instruction.element_bytes // parts
    mask, wide = (1 << min(bits, 64)) - 1, [lanes.astype(np.uint64) for lanes in inputs]
    if len(inputs) == 1:
        return [wide[0] >> bits * part & mask for part in range(parts)]
    return [np.bitwise_or.reduce([(lanes & mask) << bits * part for part, lanes in enumerate(wide)])]
