"""Finds a kernel's texture objects among its arguments. Their values are small numbers, as any integer's may be."""

import re
from collections.abc import Sequence

from passsearch.errors import DeclinedError
from passsearch.formats.guard import Slot
from passsearch.nvidia.ptx import Symbol

_USE = re.compile(r"\b(?:tex|tld4|txq)\.[^;\[]*\[\s*([%\w$]+)")


def texture_slots(reached: Sequence[Symbol]) -> set[Slot]:
    """The kernel comes first. Raises DeclinedError for an object that is no argument of its own."""
    kernel, *others = reached
    slots = {_slot(kernel, register) for register in _USE.findall(kernel.text)}
    if None in slots or any(_USE.search(symbol.text) for symbol in others):
        raise DeclinedError("it takes a texture object from memory, or passes one to a function")
    return set(filter(None, slots))


def _slot(kernel: Symbol, register: str) -> Slot | None:
    operation, targets, source = _definition(kernel, register)
    place = re.fullmatch(r"\[([%\w$]+)(?:\+(\d+))?\]", source)
    if not (operation.startswith("ld.param") and place):
        return None
    # clang reads a struct's members through its address.
    base = _definition(kernel, place[1])[2] if place[1].startswith("%") else place[1]
    if not (parameter := re.fullmatch(rf"{re.escape(kernel.name)}_param_(\d+)", base)):
        return None
    return int(parameter[1]), int(place[2] or 0) + 8 * re.findall(r"%\w+", targets).index(register)


def _definition(kernel: Symbol, register: str) -> tuple[str, str, str]:
    """The operation, the targets and the source of the one statement that sets it; else all are empty."""
    name = rf"{re.escape(register)}\b"
    found = re.findall(rf"\b([a-z][\w.:]*)\s+({name}|\{{[^{{}};]*{name}[^{{}};]*\}})\s*,\s*([^;]*?)\s*;", kernel.text)
    return found[0] if len(found) == 1 else ("", "", "")
