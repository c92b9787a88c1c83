"""A kernel as host code, with what is needed to launch it and to read its traces."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from passsearch.guard.launch_maps import LaunchMap

AccessKind = Literal["load", "store", "atomic"]
Operation = Literal[
    "integer", "integer-divide", "single", "double", "float-divide", "special", "convert", "memory", "branch",
    "barrier", "warp",
]  # fmt: skip


class Site(NamedTuple):
    """A memory instruction, numbered within its kernel."""

    number: int
    kind: AccessKind
    width: int


class Segment(NamedTuple):
    """Straight-line code. A traced thread logs its number, from 1, and then an address for each site."""

    sites: list[Site]
    operations: dict[Operation, int]


class Extent(NamedTuple):
    offset: int
    size: int


class Variable(NamedTuple):
    """A module variable that the recording must supply."""

    name: str
    symbol: str
    is_constant_memory: bool


@dataclass(frozen=True)
class HostProgram:
    """It runs on the host that made it, on any recording of its kernel."""

    object_code: bytes
    arguments: tuple[Extent, ...]
    variables: tuple[Variable, ...]
    shared_arrays: dict[str, Extent]
    dynamic_shared_offset: int
    uses_fibers: bool
    approximations: tuple[str, ...]
    # Empty unless it was made for tracing.
    segments: tuple[Segment, ...]
    launch_maps: tuple[LaunchMap, ...] = ()
