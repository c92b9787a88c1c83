"""Kernels' names as users write them."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from passsearch.errors import UsageError
from passsearch.formats.blobs import digest
from passsearch.formats.project.patterns import compile_pattern

_Key = TypeVar("_Key")

_MAX_LABEL = 70
_LAMBDA_PLACE = re.compile(r"lambda in .* at (.+:\d+)")
_NAMESPACE = re.compile(r"\b\w+::(?=\w)")
_KOKKOS_LAUNCH = re.compile(r"^Kokkos::Impl::cuda_parallel_launch_\w+<(.*?) ?>$")


def bare_name(name: str) -> str:
    """A demangled name without its return type and parameters."""
    depth = 0
    if name.endswith(")"):
        for position in range(len(name) - 1, -1, -1):
            depth += {")": 1, "(": -1}.get(name[position], 0)
            if depth == 0:
                name = name[:position]
                break
    return name.removeprefix("void ").replace("(anonymous namespace)::", "")


def lambda_owner(name: str) -> str:
    """Such as `lambda in advect`, for a generic kernel whose name holds a lambda's; else empty."""
    marked = re.search(r"\)?(?: const)?::(?:\{lambda\(|\$_)", name)
    if not marked:
        return ""
    depth, head = 0, name[: marked.start() + marked[0].startswith(")")]
    outside = ""
    # Walks back to the start of the template argument, leaving out parameters and template arguments.
    for letter in reversed(head):
        if not depth and letter in "<, ":
            break
        depth += (letter in ")>") - (letter in "(<")
        outside = outside if depth or letter in "(<" else letter + outside
    return f"lambda in {outside.strip(':')}"


def short_name(name: str) -> str:
    """The label of a kernel, from its name or from its lambda's description. Every option takes it as a pattern."""
    place = _LAMBDA_PLACE.fullmatch(name)
    label = whole = place[1] if place else lambda_owner(name) or bare_name(name)
    if len(label) > _MAX_LABEL:
        # What tells a generic kernel's instances apart is mostly its first template argument.
        label = f"{_NAMESPACE.sub('', _KOKKOS_LAUNCH.sub(lambda launch: launch[1], label))[: _MAX_LABEL - 5]}~"
        label += digest(whole, 4)
    try:
        compile_pattern(label)
    except ValueError:
        return re.sub(r"[][(){}*+?\\]", ".", label)
    return label


class Naming(NamedTuple):
    """What a user may call a kernel by. `place` is a lambda's file and line."""

    name: str
    unit: str
    mangled: str = ""
    place: str = ""

    @property
    def locations(self) -> list[str]:
        return [text for text in (self.place, self.unit, os.path.basename(self.unit)) if text]


def select(pattern: str, namings: Mapping[_Key, Naming]) -> list[_Key]:
    """By a search in their names, unless the pattern is a label or a file that this would miss."""
    try:
        expression = compile_pattern(pattern)
    except ValueError as error:
        raise UsageError(f"{error}.") from error
    named = [
        key
        for key, n in namings.items()
        if any(map(expression.search, (n.name, bare_name(n.name), n.mangled or n.name)))
    ]
    literal = [key for key, naming in namings.items() if pattern in (short_name(naming.name), *naming.locations)]
    if not set(literal) <= set(named):
        return literal
    return named or [key for key, naming in namings.items() if any(map(expression.fullmatch, naming.locations))]
