"""Arithmetic on the intervals of signed integers that wrap. guard/intervals.hpp is the same, at the launch."""

from collections.abc import Callable
from typing import NamedTuple

Interval = tuple[int, int]


def whole(bits: int) -> Interval:
    return -(1 << bits - 1), (1 << bits - 1) - 1


def wrapped(bits: int, low: int, high: int) -> Interval:
    half = 1 << bits - 1
    laps = low + half >> bits
    return (low - (laps << bits), high - (laps << bits)) if laps == high + half >> bits else whole(bits)


def _unsigned(bits: int, x: Interval) -> Interval:
    size = 1 << bits
    return x if x[0] >= 0 else (x[0] + size, x[1] + size) if x[1] < 0 else (0, size - 1)


def _is_one_number(*intervals: Interval) -> bool:
    return all(low == high for low, high in intervals)


def _quotient(x: int, y: int) -> int:
    return -(-x // y) if x < 0 else x // y


def _multiply(bits: int, x: Interval, y: Interval) -> Interval:
    products = [a * b for a in x for b in y]
    return wrapped(bits, min(products), max(products))


def _divide(bits: int, x: Interval, y: Interval) -> Interval:
    if y[0] <= 0:
        return whole(bits)
    return wrapped(bits, min(_quotient(x[0], n) for n in y), max(_quotient(x[1], n) for n in y))


def _remainder(bits: int, x: Interval, y: Interval) -> Interval:
    if y[0] <= 0:
        return whole(bits)
    if _is_one_number(x, y):
        return (rest := x[0] - _quotient(x[0], y[0]) * y[0]), rest
    return max(min(x[0], 0), 1 - y[1]), min(max(x[1], 0), y[1] - 1)


def _mask(bits: int, x: Interval, y: Interval) -> Interval:
    if _is_one_number(x, y):
        return x[0] & y[0], x[0] & y[0]
    highs = [high for low, high in (x, y) if low >= 0]
    return (0, min(highs)) if highs else whole(bits)


def _meet(_: int, x: Interval, y: Interval) -> Interval:
    """Where they have nothing in common, the code never runs, and either will do."""
    low, high = max(x[0], y[0]), min(x[1], y[1])
    return (low, high) if low <= high else x


def _unsigned_below(bits: int, x: Interval, y: Interval, gap: Interval) -> Interval:
    return _meet(bits, x, (0, y[1] - gap[0])) if y[0] >= 0 and y[1] - gap[0] <= whole(bits)[1] else x


def _turn(bits: int, counter: Interval, start: Interval, step: Interval, last: Interval) -> Interval:
    """How often a loop has gone round. `last` is its counter whenever it does so."""
    least, greatest = whole(bits)
    if step[0] > 0 and last[1] + step[1] <= greatest:
        distance, stride = min(counter[1], last[1] + step[1]) - start[0], step[0]
    elif step[1] < 0 and last[0] + step[0] >= least:
        distance, stride = start[1] - max(counter[0], last[0] + step[0]), -step[1]
    else:
        return 0, whole(64)[1]
    return 0, min(max(distance, 0) // stride, whole(64)[1])


def _scaled_down(bits: int, x: Interval, factor: Interval, shift: Interval) -> Interval:
    """Of 32 bits: `(umulhi(x, factor) + x) >> shift`."""
    if x[0] < 0 or not _is_one_number(factor, shift) or not 0 <= shift[0] < 32:
        return whole(bits)
    multiplier = (1 << 32) + factor[0] % (1 << 32)
    return wrapped(bits, x[0] * multiplier >> 32 + shift[0], x[1] * multiplier >> 32 + shift[0])


def _scaled_rest(bits: int, x: Interval, factor: Interval, shift: Interval, y: Interval) -> Interval:
    """`x` less `y` times that. It is a remainder only if the factor is exact enough for every such `x`."""
    if x[0] < 0 or not _is_one_number(factor, shift, y) or not 0 <= shift[0] < 32:
        return whole(bits)
    unit = 1 << 32 + shift[0]
    excess = ((1 << 32) + factor[0] % (1 << 32)) * y[0] - unit
    return _remainder(bits, x, y) if 0 <= excess < unit and excess * x[1] < unit else whole(bits)


def _is_high_scaling(bits: int, x: Interval, factor: Interval, carry: Interval, shift: Interval) -> bool:
    is_known = _is_one_number(factor, carry, shift) and carry[0] in (0, 1) and 0 <= shift[0] < min(bits, 48)
    return is_known and 0 <= x[0] <= x[1] < 1 << 48


def _high_quotient(bits: int, x: Interval, factor: Interval, carry: Interval, shift: Interval) -> Interval:
    """`umulhi(x + carry, factor) >> shift`."""
    if not _is_high_scaling(bits, x, factor, carry, shift):
        return whole(bits)
    low, high = ((end + carry[0]) * (factor[0] % (1 << bits)) >> bits + shift[0] for end in x)
    return wrapped(bits, low, high)


def _high_rest(bits: int, x: Interval, factor: Interval, carry: Interval, shift: Interval, y: Interval) -> Interval:
    """`x` less `y` times that. The factor's error is linear in `x`, so it is small enough if it is at both ends."""
    if not _is_high_scaling(bits, x, factor, carry, shift) or not _is_one_number(y):
        return whole(bits)
    unit = 1 << bits + shift[0]
    excess = factor[0] % (1 << bits) * y[0] - unit
    is_exact = abs(excess) < 1 << 64 and all(0 <= carry[0] * unit + (end + carry[0]) * excess < unit for end in x)
    return _remainder(bits, x, y) if is_exact else whole(bits)


def _pick(_: int, one: Interval, other: Interval, if_equal: Interval, if_not: Interval) -> Interval:
    if _is_one_number(one, other):
        return if_equal if one == other else if_not
    return min(if_equal[0], if_not[0]), max(if_equal[1], if_not[1])


class Operation(NamedTuple):
    operands: int
    # It takes the result's bits first.
    apply: Callable[..., Interval]


OPERATIONS = {
    "add": Operation(2, lambda bits, x, y: wrapped(bits, x[0] + y[0], x[1] + y[1])),
    "sub": Operation(2, lambda bits, x, y: wrapped(bits, x[0] - y[1], x[1] - y[0])),
    "mul": Operation(2, _multiply),
    "sdiv": Operation(2, _divide),
    "udiv": Operation(2, lambda bits, x, y: _divide(bits, _unsigned(bits, x), y)),
    "srem": Operation(2, _remainder),
    "urem": Operation(2, lambda bits, x, y: _remainder(bits, _unsigned(bits, x), y)),
    "mdiv": Operation(3, _scaled_down),
    "mrem": Operation(4, _scaled_rest),
    "hdiv": Operation(4, _high_quotient),
    "hrem": Operation(5, _high_rest),
    "pick": Operation(4, _pick),
    "mask": Operation(2, _mask),
    # An `or` or an `xor`.
    "mix": Operation(2, lambda bits, x, y: wrapped(bits, 0, x[1] + y[1]) if min(x[0], y[0]) >= 0 else whole(bits)),
    "power": Operation(1, lambda bits, x: (1 << x[0], 1 << x[1]) if x[0] >= 0 and x[1] < bits - 1 else whole(bits)),
    "trunc": Operation(1, lambda bits, x: wrapped(bits, *x)),
    # Here the bits are the operand's.
    "zext": Operation(1, lambda bits, x: wrapped(64, *_unsigned(bits, x))),
    "smin": Operation(2, lambda _, x, y: (min(x[0], y[0]), min(x[1], y[1]))),
    "smax": Operation(2, lambda _, x, y: (max(x[0], y[0]), max(x[1], y[1]))),
    "join": Operation(2, lambda _, x, y: (min(x[0], y[0]), max(x[1], y[1]))),
    "meet": Operation(2, _meet),
    # An index into so many.
    "under": Operation(1, lambda _, x: (0, max(x[1], 1) - 1)),
    # The first operand, given that it lies a gap or more from the second.
    "below": Operation(3, lambda bits, x, y, gap: _meet(bits, x, (x[0], y[1] - gap[0]))),
    "above": Operation(3, lambda bits, x, y, gap: _meet(bits, x, (y[0] + gap[0], x[1]))),
    "ubelow": Operation(3, _unsigned_below),
    "uabove": Operation(3, lambda bits, x, y, gap: _meet(bits, x, (y[0] + gap[0], x[1])) if min(*x, *y) >= 0 else x),
    "turn": Operation(4, _turn),
}
