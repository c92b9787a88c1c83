"""How a variant's PTX differs from the original's, apart from what any two compilers spell differently."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from passsearch.nvidia.names import VARIANT_MARK

MAX_LINES = 160
# difflib takes quadratic time on unrolled loops.
_COMPARED_LINES = 1000
_LONGEST_RUN = 16
_WIDEST_LINE = 160
_CONTEXT = 2
_SHOWN_OPCODES = 8

_VARIANT_SUFFIX = re.compile(VARIANT_MARK + r"\d*_[0-9a-f]{12}")
_REGISTER = re.compile(r"%(?:r|rd|rs|rq|f|fd|h|hh|p)\d+\b")
_LABEL = re.compile(r"\$L__\w+")
# nvcc types a load, store or move by its value, and LLVM by its width.
_UNTYPED = re.compile(r"\b((?:ld|st|mov|selp)(?:\.[\w:]+)*?)\.[usf](16|32|64)\b")
_POINTER_ATTRIBUTE = re.compile(r" \.ptr(?: \.\w+)*? \.align \d+")
_OPCODE = re.compile(r"(?:@\S+ )?([a-z][\w.:]*)[ ;]")


class Line(NamedTuple):
    kind: Literal["same", "removed", "added", "gap"]
    text: str


@dataclass(frozen=True)
class PtxDifference:
    lines: list[Line]
    is_cut: bool
    # The instructions whose counts changed most: the opcode, its count before, and after.
    opcodes: list[tuple[str, int, int]]


def compare_ptx(original: str, variant: str, mangled: str) -> PtxDifference:
    before, after = _statements(original, mangled), _statements(variant, mangled)
    old, new = list(map(_essence, before)), list(map(_essence, after))
    lines = list(_lines(before, after, old[:_COMPARED_LINES], new[:_COMPARED_LINES]))
    is_cut = len(lines) > MAX_LINES or old[_COMPARED_LINES:] != new[_COMPARED_LINES:]
    was, now = _count_opcodes(old), _count_opcodes(new)
    changed = sorted((name for name in was | now if was[name] != now[name]), key=lambda n: -abs(was[n] - now[n]))
    return PtxDifference(
        [line._replace(text=line.text[:_WIDEST_LINE]) for line in lines[:MAX_LINES]],
        is_cut,
        [(name, was[name], now[name]) for name in changed[:_SHOWN_OPCODES]],
    )


def _statements(ptx: str, mangled: str) -> list[str]:
    text = _VARIANT_SUFFIX.sub("", ptx).replace(f"{mangled}_param_", "param_").replace(f" {mangled}(", " kernel(")
    lines = (" ".join(line.split()) for line in text.splitlines())
    return [line for line in lines if line and not line.startswith(".reg ")]


def _essence(statement: str) -> str:
    unnumbered = _LABEL.sub("$L", _REGISTER.sub("%", statement))
    return _POINTER_ATTRIBUTE.sub("", _UNTYPED.sub(r"\1.b\2", unnumbered))


def _count_opcodes(statements: Sequence[str]) -> Counter[str]:
    return Counter(opcode[1] for statement in statements if (opcode := _OPCODE.match(statement)))


def _lines(before: Sequence[str], after: Sequence[str], old: Sequence[str], new: Sequence[str]) -> Iterator[Line]:
    for place, hunk in enumerate(difflib.SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(_CONTEXT)):
        if place:
            yield Line("gap", "")
        for action, old_start, old_end, new_start, new_end in hunk:
            if action == "equal":
                yield from (Line("same", text) for text in after[new_start:new_end])
            else:
                yield from _run("removed", before[old_start:old_end])
                yield from _run("added", after[new_start:new_end])


def _run(kind: Literal["removed", "added"], texts: Sequence[str]) -> Iterator[Line]:
    yield from (Line(kind, text) for text in texts[:_LONGEST_RUN])
    if len(texts) > _LONGEST_RUN:
        yield Line("gap", f"{len(texts) - _LONGEST_RUN} more {kind}")
