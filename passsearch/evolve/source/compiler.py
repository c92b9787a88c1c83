"""Compiles one kernel's rewrites. Only the device side of its unit is compiled, and no source file changes."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

from passsearch.errors import CompileError, DeclinedError, PassSearchError
from passsearch.evolve.source.commands import candidate_commands
from passsearch.evolve.source.definition import Definition, as_bytes, definitions_in, written_name
from passsearch.evolve.source.front_end import FrontEnd
from passsearch.evolve.source.shortcut import MARK, Shortcut
from passsearch.evolve.source.tokens import tokenise
from passsearch.evolve.source.vetting import functions_in, vet_code, vet_text
from passsearch.formats.capture import CapturedKernel, code_store
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.kernel_names import bare_name
from passsearch.nvidia.assemble import Assembler
from passsearch.nvidia.identity import identify
from passsearch.nvidia.ptx import PtxModule
from passsearch.nvidia.resources import Resources, assemble_and_measure
from passsearch.processes import DEFAULT_SECONDS
from passsearch.replay.executor import Candidate

_KEPT_UNITS = 8


@dataclass(frozen=True)
class Compiled:
    """`ptx` holds the kernel and what it reaches."""

    code: CapturedKernel
    ptx: str
    candidate: Candidate
    resources: Resources


class RewriteCompiler:
    """Its methods raise DeclinedError for a rewrite that breaks a rule, and CompileError. Threads may share it."""

    def __init__(self, inventory: Inventory, kernel: Kernel, command: Sequence[str]) -> None:
        self._kernel, self._root, self._store = kernel, inventory.workspace.root, code_store(inventory.workspace)
        if kernel.capture.compiler != "nvcc":
            raise PassSearchError(f"{kernel.capture.unit} is compiled by clang, and evolve needs nvcc.")
        self._name = written_name(kernel.code.name)
        self.assembler = Assembler.of(inventory.workspace, kernel.capture, inventory.captures)
        self._front_end, self._unit, self.definition = self._reproduce(command)
        self._shortcut = self._faithful_shortcut()
        self._taken = frozenset(re.findall(r"\w+", self._front_end.text))
        self._reached = self._unit.reached([self._own(self._unit).mangled])
        self.whole = lru_cache(_KEPT_UNITS)(self._whole)

    def original(self) -> Compiled:
        return self._assembled(self._unit)

    def alone(self, source: str) -> Compiled:
        """The kernel by itself, as quickly as may be."""
        vet_text(source, self.definition, self._taken)
        try:
            ptx = self._shortcut.compile(source) if self._shortcut else ""
        except CompileError as error:
            # The rewrite may need what was trimmed.
            if not re.search("undefined|class or namespace|no member", str(error)):
                raise
            ptx = ""
        return self._assembled(PtxModule(ptx or self._front_end.compile(self._preprocess(source), False)[0]))

    def _whole(self, source: str) -> tuple[Compiled, Kernel]:
        """The unit as a build would compile it after the patch, and as a capture that the search can tune."""
        ptx, bitcode = self._front_end.compile(self._preprocess(source), with_bitcode=True)
        unit = PtxModule(ptx)
        if others := self._changed(self._unit, unit) - {self._kernel.code.name}:
            raise DeclinedError(f"it changes another kernel, {bare_name(min(others))}")
        compiled, capture = self._assembled(unit, whole=ptx), self._kernel.capture
        blobs = {"ptx": self._store.put(as_bytes(ptx)), "bitcode": bitcode and self._store.put(bitcode)}
        capture = capture.replace(kernels=(compiled.code,), cubin=None, parameters=None, lowerings=None, **blobs)
        return compiled, Kernel(capture, compiled.code)

    def _preprocess(self, source: str) -> str:
        vet_text(source, self.definition, self._taken)
        marked = self.definition.replaced(f" {MARK} {source}\n{MARK} ")
        parts = self._front_end.preprocess(self.definition.path, marked).split(MARK)
        expanded = [token for token in tokenise("".join(parts[1::2])) if token.kind != "directive"]
        # One of the project's macros could hide a brace.
        if len(parts) != 3 or len(list(functions_in(expanded))) != len(list(functions_in(tokenise(source)))):
            raise DeclinedError("its macros expand to more than its own functions")
        return "".join(parts)

    def _assembled(self, unit: PtxModule, whole: str = "") -> Compiled:
        code = self._own(unit)
        vet_code(unit.reached([code.mangled]), self._reached)
        ptx = unit.subset([code.mangled])
        cubin, resources = assemble_and_measure(self.assembler, whole or ptx, code.mangled, DEFAULT_SECONDS)
        return Compiled(code, ptx, Candidate(cubin, code.mangled), resources)

    def _kernels(self, unit: PtxModule) -> list[CapturedKernel]:
        return [identify(unit, entry, self._kernel.capture.arithmetic) for entry in unit.entries]

    def _own(self, unit: PtxModule) -> CapturedKernel:
        found = [code for code in self._kernels(unit) if code.name == self._kernel.code.name]
        if len(found) != 1:
            raise DeclinedError(f"the unit has {len(found)} kernels named {self._kernel.code.name}")
        return found[0]

    def _changed(self, before: PtxModule, after: PtxModule) -> set[str]:
        first, second = ({(code.name, code.hash) for code in self._kernels(unit)} for unit in (before, after))
        return {name for name, _ in first ^ second}

    def _reproduce(self, given: Sequence[str]) -> tuple[FrontEnd, PtxModule, Definition]:
        """A command counts only if it makes the captured kernel of today's source."""
        capture, objection = self._kernel.capture, ""
        for command in candidate_commands(self._root, capture, given):
            try:
                front_end = FrontEnd(command, self._root / capture.unit, self._kernel.identity.arch)
                with ThreadPoolExecutor() as pool:
                    emptied = {found: pool.submit(self._emptied, front_end, found) for found in self._named(front_end)}
                    unit = PtxModule(front_end.compile(front_end.text, False)[0])
                if self._own(unit).hash != self._kernel.code.hash:
                    raise DeclinedError("that gives other code than was captured")
            except (CompileError, DeclinedError, OSError) as error:
                objection = objection or f"With {command.origin}, {error}."
                continue
            changes = {found: self._changed(unit, other.result()) for found, other in emptied.items()}
            return front_end, unit, self._choose(changes)
        raise PassSearchError(
            f"cannot compile {capture.unit} as it was built. {objection} If it has changed, rebuild and record. "
            "Otherwise end the command with `-- nvcc ARG...`, or configure with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON."
        )

    def _named(self, front_end: FrontEnd) -> list[Definition]:
        files = dict.fromkeys(file.resolve() for file in front_end.files)
        return [
            found for path in files if path.is_relative_to(self._root) for found in definitions_in(path, self._name)
        ]

    def _emptied(self, front_end: FrontEnd, found: Definition) -> PtxModule:
        """The unit without this function's body, which shows what kernels it defines. Lines keep their numbers."""
        empty = found.signature + "{ __trap();" + "\n" * found.contents.count("\n", found.body, found.end) + "}"
        try:
            return PtxModule(front_end.compile(front_end.preprocess(found.path, found.replaced(empty)), False)[0])
        except CompileError:
            return PtxModule(front_end.compile(front_end.text, False)[0])

    def _faithful_shortcut(self) -> Shortcut | None:
        try:
            shortcut = Shortcut(self._front_end, self.definition)
            code = self._own(PtxModule(shortcut.compile(self.definition.source)))
        except (CompileError, DeclinedError):
            return None
        return shortcut if code.hash == self._kernel.code.hash else None

    def _choose(self, changes: dict[Definition, set[str]]) -> Definition:
        name = self._kernel.code.name
        found = next((found for found, changed in changes.items() if name in changed), None)
        if found is None:
            raise PassSearchError(
                f"the definition of {bare_name(name)} was not found in the project's own files. "
                "A kernel that a macro or a library defines cannot be rewritten."
            )
        if others := changes[found] - {name}:
            raise PassSearchError(
                f"{bare_name(name)} shares its definition with {bare_name(min(others))}, "
                "which a rewrite would change unchecked. Choose another kernel."
            )
        return found
