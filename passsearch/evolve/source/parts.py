"""The project's own functions that make up a kernel. A rewrite may replace them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from passsearch.evolve.source.calls import Call
from passsearch.evolve.source.definition import Definition, SourceFile

# A prompt shows every callee that may be replaced, so there is a limit.
_CALLEE_CHARACTERS = 12_000
# Libraries that projects often keep a copy of, as they are mangled.
_LIBRARY = re.compile(r"_ZZ?NK?(?:6Kokkos|4RAJA|6thrust|3cub|4cuda|5desul)|_Z\d+kokkos_impl_")
_LAMBDA = re.compile(r"_ZZ.*(?:Ul.*E\d*_|\$_\d+)cl[EI]")
_CLOSURE = re.compile(r"E(?:NK?)?(?:Ul|\d+\$_)")


@dataclass(frozen=True)
class Part:
    definition: Definition
    symbol: str
    is_kernel: bool

    @property
    def may_run_on_host(self) -> bool:
        """A macro could stand for either."""
        head = self.definition.head
        return not self.is_kernel and ("__device__" not in head or "__host__" in head)


def find_parts(calls: Sequence[Call], own_files: Mapping[str, Path], read: Callable[[Path], SourceFile]) -> list[Part]:
    """The first is the one that holds the kernel's work."""
    found = [
        Part(definition, call.symbol, is_kernel=call == calls[0])
        for call in calls
        if call.file in own_files and not _LIBRARY.match(call.symbol)
        if (definition := _located(call, read(own_files[call.file])))
    ]
    outermost = [part for part in found if not any(other.definition.holds(part.definition) for other in found)]
    parts: list[Part] = []
    room = _CALLEE_CHARACTERS
    for part in sorted(outermost, key=_distance_from_the_work):
        size = len(part.definition.source) if parts else 0
        # A reply names a part by its signature.
        if size <= room and all(part.definition.head != other.definition.head for other in parts):
            parts.append(part)
            room -= size
    return parts


def _distance_from_the_work(part: Part) -> tuple[bool, int]:
    """A lambda from host code comes first, then the project's kernel or functor. Of equals, the outermost is taken."""
    if part.definition.is_lambda:
        # One that a library wraps around the user's has that one in its name.
        return False, len(_CLOSURE.findall(part.symbol))
    return True, not (part.is_kernel or part.definition.name == "operator")


def _located(call: Call, file: SourceFile) -> Definition | None:
    """None where a macro makes the function, or its line holds another that could be meant."""
    found = file.lambdas_at(call.line) if _LAMBDA.match(call.symbol) else []
    found = found or [
        function
        for function in file.functions_at(call.line)
        if function.name in ("operator", call.symbol) or f"{len(function.name)}{function.name}" in call.symbol
    ]
    found = [definition for definition in found if not any(other.holds(definition) for other in found)]
    return found[0] if len({definition.body for definition in found}) == 1 else None
