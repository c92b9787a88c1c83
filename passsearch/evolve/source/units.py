"""Captured units, compiled again from today's sources."""

import contextlib
import os
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import compress
from pathlib import Path

from passsearch.compile.sandbox import Sandbox
from passsearch.errors import CompileError, DeclinedError
from passsearch.evolve.source.calls import Call, calls_of
from passsearch.evolve.source.commands import Command, candidate_commands
from passsearch.evolve.source.definition import SourceFile
from passsearch.evolve.source.front_end import FrontEnd
from passsearch.evolve.source.parts import Part, find_parts
from passsearch.formats.capture import Capture, CapturedKernel
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.llvm.module import Target
from passsearch.nvidia.assemble import Assembler
from passsearch.nvidia.elf import global_symbols
from passsearch.nvidia.identity import code_hash, identify
from passsearch.nvidia.ptx import PtxModule


class Unit:
    """Its kernels are known by their symbols here, which can differ from the capture's in the module's id."""

    def __init__(self, inventory: Inventory, capture: Capture, front_end: FrontEnd, sandbox: Sandbox) -> None:
        self.capture, self.front_end, self._sandbox = capture, front_end, sandbox
        self.assembler = Assembler.of(inventory.workspace, capture, inventory.captures)
        ptx, self.bitcode = front_end.compile(front_end.text, with_bitcode=True)
        self.ptx = PtxModule(ptx)
        self.target = Target(self.ptx.target, self.ptx.version)
        self.codes = self.codes_in(self.ptx)
        captured = {(code.name, code.hash): Kernel(capture, code) for code in capture.kernels}
        # Those that are as they were captured.
        self.kernels = {s: captured[c.name, c.hash] for s, c in self.codes.items() if (c.name, c.hash) in captured}
        self._read, self.parts_of = cache(SourceFile), cache(self._parts_of)
        root = inventory.workspace.root
        self._own_files = {name: path for name, path in front_end.files.items() if path.is_relative_to(root)}

    def codes_in(self, ptx: PtxModule) -> dict[str, CapturedKernel]:
        return {entry.name: identify(ptx, entry, self.capture.arithmetic) for entry in ptx.entries}

    def changed_exports(self, ptx: PtxModule) -> list[str]:
        """What a kernel can reach without its own code showing it: by linking, or through a table of functions."""
        linked = {name for cubin in self.assembler.others for name in global_symbols(cubin)[1]}
        exports = (
            s.name for s in self.ptx.symbols.values() if s.name in ptx.symbols and (s.is_state or s.name in linked)
        )
        return [name for name in exports if code_hash(ptx.reached([name])) != code_hash(self.ptx.reached([name]))]

    def _parts_of(self, symbol: str) -> list[Part]:
        return find_parts(self._calls.get(symbol, ()), self._own_files, self._read)

    @cached_property
    def _calls(self) -> dict[str, list[Call]]:
        return self._sandbox.call(calls_of, self.bitcode, self.target, list(self.codes)) if self.bitcode else {}


@dataclass(frozen=True)
class Reproducer:
    inventory: Inventory
    sandbox: Sandbox

    def unit(
        self,
        capture: Capture,
        commands: Iterable[Command],
        needed: Collection[CapturedKernel],
        opened: FrontEnd | None = None,
    ) -> Unit:
        """A command counts only if it makes the `needed` kernels as they were captured. Raises DeclinedError.

        `opened` has already preprocessed the unit with one of them.
        """
        objection, root = "", self.inventory.workspace.root
        for command in commands:
            try:
                front_end = opened if opened and opened.command == command else FrontEnd(command, root, capture)
                unit = Unit(self.inventory, capture, front_end, self.sandbox)
                same = {kernel.identity for kernel in unit.kernels.values()}
                if not same.issuperset(map(capture.identity, needed)):
                    raise DeclinedError("that gives other code than was captured")
            except (CompileError, DeclinedError, OSError) as error:
                objection = objection or f"With {command.origin}, {error}."
            else:
                return unit
        raise DeclinedError(
            f"cannot compile {capture.unit} as it was built. {objection} If it has changed, rebuild and record. "
            f"Otherwise end the command with `-- {capture.compiler} ARG...`, or configure with "
            "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON."
        )


class Neighbours:
    """The project's other units, and other builds of the kernel's own, that a patch can change as well."""

    def __init__(self, reproducer: Reproducer, own: Unit) -> None:
        self._reproducer, self._own, self._root = reproducer, own, reproducer.inventory.workspace.root
        captures = (capture for capture in reproducer.inventory.captures if capture.arch and not capture.declined)
        self._captures = {_build_of(capture): capture for capture in captures}
        self._captures.pop(_build_of(own.capture), None)
        self._files: dict[tuple[str, ...], set[Path] | None] = {}
        self._units: dict[tuple[str, ...], Unit | None] = {}

    def including(self, files: Collection[Path]) -> tuple[list[Unit], list[Capture]]:
        """Those that include one of the files; and those that may, but cannot be compiled as they were built."""
        own = self._own.capture
        is_shared = any(file != (self._root / own.unit).resolve() for file in files)
        builds = [build for build, capture in self._captures.items() if is_shared or capture.unit == own.unit]
        with compile_pool() as pool:
            found = list(compress(builds, pool.map(partial(self._may_include, files), builds)))
        units = [unit for build in found if (unit := self._units[build])]
        return units, [self._captures[build] for build in found if not self._units[build]]

    def _may_include(self, files: Collection[Path], build: tuple[str, ...]) -> bool:
        """If so, it is compiled."""
        capture = self._captures[build]
        # Only the files' names are kept: a unit's text is large, and most units include none of these.
        opened = None if build in self._files else self._first_front_end(capture)
        included = self._files.setdefault(build, set(opened.files.values()) if opened else None)
        if included is not None and included.isdisjoint(files):
            return False
        if build not in self._units:
            self._units[build] = self._unit_of(capture, opened)
        return True

    def _commands(self, capture: Capture) -> Iterable[Command]:
        is_related = capture.compiler == self._own.capture.compiler
        return candidate_commands(self._root, capture, self._own.front_end.command if is_related else None)

    def _first_front_end(self, capture: Capture) -> FrontEnd | None:
        for command in self._commands(capture):
            with contextlib.suppress(CompileError, DeclinedError, OSError):
                return FrontEnd(command, self._root, capture)
        return None

    def _unit_of(self, capture: Capture, opened: FrontEnd | None) -> Unit | None:
        try:
            return self._reproducer.unit(capture, self._commands(capture), capture.kernels, opened)
        except DeclinedError:
            return None


def compile_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(len(os.sched_getaffinity(0)))


def _build_of(capture: Capture) -> tuple[str, ...]:
    return capture.unit, capture.arch or "", capture.configuration
