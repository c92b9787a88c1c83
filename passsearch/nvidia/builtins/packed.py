"""The SIMD-in-a-word functions, such as __vadd4, as bodies of functions whose parameters are %0 and %1.

LLVM would take a vector of bytes apart, so these work on whole words and keep carries from crossing lanes.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

_NAME = re.compile(r"__v([a-z]+)([24])")
_COMPARISON = re.compile(r"(cmp|set)(eq|ne|[gl][et])([su]?)")
_ORDERED = re.compile(r"(min|max|absdiff|sad)([su])")


@dataclass(frozen=True)
class _Word:
    """An i32. Its operators add instructions to `lines`."""

    name: str
    lines: list[str]

    def let(self, instruction: str) -> "_Word":
        result = _Word(f"%v{len(self.lines)}", self.lines)
        self.lines.append(f"{result} = {instruction}")
        return result

    def __str__(self) -> str:
        return self.name

    def __add__(self, other: "_Word | int") -> "_Word":
        return self.let(f"add i32 {self}, {other}")

    def __sub__(self, other: "_Word | int") -> "_Word":
        return self.let(f"sub i32 {self}, {other}")

    def __and__(self, other: "_Word | int") -> "_Word":
        return self.let(f"and i32 {self}, {other}")

    def __or__(self, other: "_Word | int") -> "_Word":
        return self.let(f"or i32 {self}, {other}")

    def __xor__(self, other: "_Word | int") -> "_Word":
        return self.let(f"xor i32 {self}, {other}")

    def __rshift__(self, distance: int) -> "_Word":
        return self.let(f"lshr i32 {self}, {distance}")

    def __invert__(self) -> "_Word":
        return self ^ -1


class _Lanes:
    """A flag is a word of which only each lane's top bit counts."""

    def __init__(self, count: int) -> None:
        self.count, self.top_bit = count, 32 // count - 1
        self.ones = 0x01010101 if count == 4 else 0x00010001
        self.tops = self.ones << self.top_bit
        self.rest = self.tops - self.ones

    def mask(self, flag: _Word) -> _Word:
        return flag.let(f"call i32 @llvm.nvvm.prmt(i32 {flag}, i32 0, i32 {0xBA98 if self.count == 4 else 0xBB99})")

    def truth(self, flag: _Word) -> _Word:
        return (flag >> self.top_bit) & self.ones

    def choose(self, flag: _Word, chosen: _Word, otherwise: _Word) -> _Word:
        return otherwise ^ ((chosen ^ otherwise) & self.mask(flag))

    def add(self, a: _Word, b: _Word) -> _Word:
        if self.count == 2:
            return _on_halves("add <2 x i16> {}, {}", a, b)
        return ((a & self.rest) + (b & self.rest)) ^ ((a ^ b) & self.tops)

    def subtract(self, a: _Word, b: _Word) -> _Word:
        return ((a | self.tops) - (b & self.rest)) ^ (~(a ^ b) & self.tops)

    def absolute(self, a: _Word) -> _Word:
        return (a ^ self.mask(a)) + self.truth(a)

    def add_unsigned(self, a: _Word, b: _Word) -> _Word:
        total = self.add(a, b)
        return total | self.mask((a & b) | ((a | b) & ~total))

    def saturated(self, a: _Word, b: _Word, subtracts: bool) -> _Word:
        wrapped = self.subtract(a, b) if subtracts else self.add(a, b)
        overflows = (wrapped ^ a) & (b ^ (a if subtracts else wrapped))
        return self.choose(overflows, self.mask(a) ^ self.rest, wrapped)

    def half_difference(self, a: _Word, b: _Word) -> _Word:
        """Half of the bits in which they differ."""
        return ((a ^ b) >> 1) & self.rest

    def signed_average(self, a: _Word, b: _Word) -> _Word:
        """Halves round away from zero."""
        floor = (((a ^ self.tops) & (b ^ self.tops)) + self.half_difference(a, b)) ^ self.tops
        return floor + ((a ^ b) & self.truth(~floor))

    def at_least(self, a: _Word, b: _Word, is_signed: bool) -> _Word:
        by_tops = ~a & b if is_signed else a & ~b
        return by_tops | (~(a ^ b) & ((a | self.tops) - (b & self.rest)))

    def compare(self, relation: str, a: _Word, b: _Word, is_signed: bool) -> _Word:
        if relation in ("eq", "ne"):
            flag = (((a ^ b) & self.rest) + self.rest) | (a ^ b)
        else:
            flag = self.at_least(*((a, b) if relation in ("ge", "lt") else (b, a)), is_signed)
        return ~flag if relation in ("eq", "lt", "gt") else flag

    def extreme(self, end: str, a: _Word, b: _Word, is_signed: bool) -> _Word:
        if self.count == 2:
            intrinsic = f"llvm.{'s' if is_signed else 'u'}{end}.v2i16"
            return _on_halves(f"call <2 x i16> @{intrinsic}(<2 x i16> {{}}, <2 x i16> {{}})", a, b)
        return self.choose(self.at_least(a, b, is_signed), *((a, b) if end == "max" else (b, a)))

    def distance(self, a: _Word, b: _Word, is_signed: bool, sums: bool) -> _Word:
        if self.count == 2:
            gaps = self.subtract(self.extreme("max", a, b, is_signed), self.extreme("min", a, b, is_signed))
            return (gaps & 0xFFFF) + (gaps >> 16) if sums else gaps
        if is_signed:
            a, b = a ^ self.tops, b ^ self.tops
        # The only one of PTX's video instructions that the hardware still has.
        text = f"vabsdiff4.u32.u32.u32{'.add' * sums} $0, $1, $2, $3;"
        return a.let(f'call i32 asm "{text}", "=r,r,r,r"(i32 {a}, i32 {b}, i32 0) nounwind memory(none)')


def _on_halves(instruction: str, *words: _Word) -> _Word:
    result = words[0].let(instruction.format(*(word.let(f"bitcast i32 {word} to <2 x i16>") for word in words)))
    return result.let(f"bitcast <2 x i16> {result} to i32")


_OPERATIONS: dict[str, Callable[[_Lanes, _Word, _Word], _Word]] = {
    "abs": lambda lanes, a, _: lanes.absolute(a),
    "absss": lambda lanes, a, _: lanes.absolute(a) ^ lanes.mask(lanes.absolute(a)),
    "add": _Lanes.add,
    "addss": lambda lanes, a, b: lanes.saturated(a, b, subtracts=False),
    "addus": _Lanes.add_unsigned,
    "avgs": _Lanes.signed_average,
    "avgu": lambda lanes, a, b: (a | b) - lanes.half_difference(a, b),
    "haddu": lambda lanes, a, b: (a & b) + lanes.half_difference(a, b),
    "neg": lambda lanes, a, _: lanes.subtract(a & 0, a),
    "negss": lambda lanes, a, _: lanes.saturated(a & 0, a, subtracts=True),
    "sub": _Lanes.subtract,
    "subss": lambda lanes, a, b: lanes.saturated(a, b, subtracts=True),
    "subus": lambda lanes, a, b: lanes.subtract(a, b) & lanes.mask(lanes.at_least(a, b, is_signed=False)),
}


def packed_body(builtin: str) -> str | None:
    if not (name := _NAME.fullmatch(builtin)):
        return None
    lines: list[str] = []
    operation, lanes, a, b = name[1], _Lanes(int(name[2])), _Word("%0", lines), _Word("%1", lines)
    if comparison := _COMPARISON.fullmatch(operation):
        flag = lanes.compare(comparison[2], a, b, comparison[3] == "s")
        result = lanes.mask(flag) if comparison[1] == "cmp" else lanes.truth(flag)
    elif (ordered := _ORDERED.fullmatch(operation)) and ordered[1] in ("min", "max"):
        result = lanes.extreme(ordered[1], a, b, ordered[2] == "s")
    elif ordered:
        result = lanes.distance(a, b, ordered[2] == "s", sums=ordered[1] == "sad")
    elif operation in _OPERATIONS:
        result = _OPERATIONS[operation](lanes, a, b)
    else:
        return None
    return "\n".join([*lines, f"ret i32 {result}"])
