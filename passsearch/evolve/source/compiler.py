"""Compiles one kernel's rewrites, with all else that they change. No source file changes."""

import contextlib
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain

from passsearch.compile.sandbox import Sandbox
from passsearch.errors import CompileError, DeclinedError, PassSearchError
from passsearch.evolve.source.calls import closures
from passsearch.evolve.source.commands import candidate_commands, given_command
from passsearch.evolve.source.definition import as_bytes, written_name
from passsearch.evolve.source.mirror import Contents
from passsearch.evolve.source.shortcut import MARK, Shortcut
from passsearch.evolve.source.splices import Replacement, Splice, marks_around, new_contents, splices_of
from passsearch.evolve.source.tokens import tokenise
from passsearch.evolve.source.units import Neighbours, Reproducer, Unit, compile_pool
from passsearch.evolve.source.vetting import functions_in, vet_code, vet_text
from passsearch.formats.blobs import digest
from passsearch.formats.capture import Capture, CapturedKernel, code_store
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.kernel_names import bare_name
from passsearch.nvidia.assemble import Assembler
from passsearch.nvidia.identity import identify
from passsearch.nvidia.names import stable_name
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
    assembler: Assembler
    others: tuple["Changed", ...] = ()

    @property
    def fingerprint(self) -> str:
        """Equal for rewrites that give the same code in every kernel."""
        hashes = [other.after.code.hash for other in self.others if other.after]
        return digest(" ".join((self.code.hash, *hashes)), 16) if hashes else self.code.hash


@dataclass(frozen=True)
class Changed:
    """Another kernel that a rewrite changes. Only one that can be replayed here has code."""

    kernel: Kernel
    before: Compiled | None = None
    after: Compiled | None = None


class RewriteCompiler:
    """Its methods raise DeclinedError for a rewrite that breaks a rule, and CompileError. Threads may share `alone`."""

    def __init__(self, inventory: Inventory, kernel: Kernel, command: Sequence[str], sandbox: Sandbox) -> None:
        self._inventory, self._kernel, self._sandbox, self._lock = inventory, kernel, sandbox, threading.Lock()
        root, capture, reproducer = inventory.workspace.root, kernel.capture, Reproducer(inventory, sandbox)
        commands = [given_command(root, capture, command)] if command else candidate_commands(root, capture)
        self._unit = unit = reproducer.unit(capture, commands, [kernel.code, *self._recorded_namesakes(capture)])
        self._neighbours = Neighbours(reproducer, unit)
        self._symbol = next(symbol for symbol, found in unit.kernels.items() if found.identity == kernel.identity)
        self.parts = unit.parts_of(self._symbol)
        if not self.parts:
            cause = "a macro or a library defines it" if unit.bitcode else "the compiler gave no LLVM IR to find it by"
            raise PassSearchError(
                f"no function of {bare_name(kernel.code.name)} was found in the project's own files: {cause}. "
                "Choose another kernel."
            )
        self.definition = self.parts[0].definition
        self._shortcut = self._faithful_shortcut()
        self._taken = frozenset(re.findall(r"\w+", unit.front_end.text))
        self.whole, self.build = lru_cache(_KEPT_UNITS)(self._whole), lru_cache(_KEPT_UNITS)(self._build)

    def original(self) -> Compiled:
        return self._assembled(self._unit, self._unit.ptx, self._symbol)

    def instances(self) -> list[str]:
        """The unit's other kernels that are made from the same definition."""
        return [self._unit.codes[symbol].name for symbol in self._instances_in(self._unit)]

    def recorded_instances(self) -> list[Kernel]:
        """Of every unit. No rewrite can pass unless each can be compiled and replayed."""
        units, unknown = self._neighbours.including([self.definition.path])
        if capture := next(filter(self._recorded_namesakes, unknown), None):
            raise PassSearchError(
                f"{capture.unit} has a recorded kernel that may share the definition, and cannot be compiled as it was "
                "built. Rebuild and record, with a compile_commands.json that lists it."
            )
        found = (unit.kernels.get(symbol) for unit in (self._unit, *units) for symbol in self._instances_in(unit))
        return [kernel for kernel in found if kernel and self._is_replayable(kernel)]

    @property
    def is_shared(self) -> bool:
        """Whether other builds include the definition, so that `alone` does not show all that a rewrite does."""
        return bool(self._neighbours.including([self.definition.path])[0])

    def splices(self, source: str) -> list[Splice]:
        return [splice for replacement in self._vetted(source) for splice in splices_of(replacement)]

    def alone(self, source: str) -> Compiled:
        """As quickly as may be, and with no look at other units."""
        replacements = self._vetted(source)
        if self._shortcut and len(replacements) == 1:
            try:
                return self._assembled(self._unit, PtxModule(self._shortcut.compile(source)), self._symbol)
            except CompileError as error:
                # The rewrite may need what was trimmed.
                if not re.search("undefined|class or namespace|no member", str(error)):
                    raise
        unit = PtxModule(self._compile_own(replacements, with_bitcode=False)[0])
        others = tuple(self._changes(self._unit, unit, replacements))
        return replace(self._assembled(self._unit, unit, self._symbol), others=others)

    def _build(self, source: str) -> list[str]:
        """Runs each unit's whole command. Returns the units that may use the patched files but have no known one."""
        contents = new_contents(self.splices(source))
        units, unknown = self._neighbours.including(contents)

        def build(unit: Unit) -> None:
            with self._naming(unit):
                _build_with(unit, contents)

        with compile_pool() as pool:
            list(pool.map(build, {unit.front_end.command: unit for unit in (self._unit, *units)}.values()))
        return sorted({capture.unit for capture in unknown})

    def _whole(self, source: str) -> tuple[Compiled, Kernel]:
        """The units as a build would compile them after the patch. The kernel's is also a capture to tune."""
        replacements, store = self._vetted(source), code_store(self._inventory.workspace)
        ptx, bitcode = self._compile_own(replacements, with_bitcode=True)
        others = list(self._changes(self._unit, unit := PtxModule(ptx), replacements, whole=ptx))
        units, unknown = self._neighbours.including([found.part.definition.path for found in replacements])
        strangers = [capture.unit for capture in unknown if capture.unit != self._unit.capture.unit]
        if strangers and (shared := [r.part for r in replacements if r.part != self.parts[0]]):
            raise DeclinedError(
                f"it changes {shared[0].definition.name}, which {strangers[0]} may use unchecked; "
                "change a copy with a new name"
            )
        with compile_pool() as pool:
            others += chain.from_iterable(pool.map(partial(self._changes_in_neighbour, replacements), units))
        compiled = replace(self._assembled(self._unit, unit, self._symbol, whole=ptx), others=tuple(others))
        blobs = {"ptx": store.put(as_bytes(ptx)), "bitcode": bitcode and store.put(bitcode)}
        capture = self._unit.capture.replace(
            kernels=(compiled.code,), cubin=None, parameters=None, lowerings=None, **blobs
        )
        return compiled, Kernel(capture, compiled.code)

    def _changes_in_neighbour(self, replacements: Sequence[Replacement], unit: Unit) -> list[Changed]:
        with self._naming(unit):
            text = self._compile(unit, self._preprocessed(unit, replacements).replace(MARK, ""), False)[0]
            return list(self._changes(unit, PtxModule(text), replacements, whole=text))

    def _vetted(self, source: str) -> list[Replacement]:
        return vet_text(source, self.parts, self._taken)

    def _preprocessed(self, unit: Unit, replacements: Sequence[Replacement]) -> str:
        splices = []
        for replacement in replacements:
            before, after = marks_around(replacement.part.definition, MARK)
            splices += [before, *splices_of(replacement), after]
        return unit.front_end.preprocess(new_contents(splices))

    def _compile_own(self, replacements: Sequence[Replacement], with_bitcode: bool) -> tuple[str, bytes | None]:
        pieces = self._preprocessed(self._unit, replacements).split(MARK)
        written = (text for _, helpers, signature, body in replacements for text in (helpers, signature + body))
        # One of the project's macros could hide a brace.
        if len(pieces) != 2 * len(replacements) + 1 or _count("".join(pieces[1::2])) != _count("\n".join(written)):
            raise DeclinedError("its macros expand to more than its own functions")
        return self._compile(self._unit, "".join(pieces), with_bitcode)

    def _compile(self, unit: Unit, text: str, with_bitcode: bool) -> tuple[str, bytes | None]:
        ptx, bitcode = unit.front_end.compile(text, with_bitcode or self.definition.is_lambda)
        if self.definition.is_lambda:
            for symbol in [self._symbol] * (unit is self._unit) + self._instances_in(unit):
                self._vet_captures(unit, symbol, bitcode)
        return ptx, bitcode

    def _vet_captures(self, unit: Unit, symbol: str, bitcode: bytes | None) -> None:
        """A further capture was never recorded. The replay would read padding in its place, and could pass."""
        if not (unit.bitcode and bitcode):
            raise CompileError("the compiler gave no LLVM IR that shows what the lambda captures")
        with self._lock:
            operators = [part.symbol for part in unit.parts_of(symbol) if part.definition.is_lambda]
            old, new = (self._sandbox.call(closures, ir, unit.target, operators) for ir in (unit.bitcode, bitcode))
        if any(fields and fields != before for fields, before in zip(new, old, strict=True)):
            raise DeclinedError("its lambda captures a variable that the original does not")

    def _changes(self, unit: Unit, ptx: PtxModule, edits: Sequence[Replacement], whole: str = "") -> Iterator[Changed]:
        """A kernel that cannot be replayed may change if it has the same definition, or if its source stays as it is.

        The compiler fits a function to all its callers, so one new call can change the code of the others. In another
        unit, whose names were not vetted, the cause could be a new helper that overloads a function.
        """
        keeps_others_source = unit is self._unit and all(edit.part.is_kernel for edit in edits)
        codes = unit.codes_in(ptx)
        if codes.keys() != unit.codes.keys():
            raise DeclinedError("it adds, renames or removes a kernel")
        if exports := unit.changed_exports(ptx):
            raise DeclinedError(f"it changes {stable_name(exports[0])}, which other kernels may use unchecked")
        for symbol, code in unit.codes.items():
            if codes[symbol].hash == code.hash or (unit is self._unit and symbol == self._symbol):
                continue
            kernel = unit.kernels.get(symbol, Kernel(unit.capture, code))
            if self._is_replayable(kernel):
                yield Changed(
                    kernel, self._assembled(unit, unit.ptx, symbol), self._assembled(unit, ptx, symbol, whole)
                )
            elif keeps_others_source or self._is_instance(unit, symbol):
                yield Changed(kernel)
            else:
                raise DeclinedError(
                    f"it changes another kernel, {bare_name(code.name)}, which has no recording; "
                    "change a copy of the shared function, with a new name"
                )

    def _assembled(self, unit: Unit, ptx: PtxModule, symbol: str, whole: str = "") -> Compiled:
        if symbol not in ptx.symbols:
            raise DeclinedError("it adds, renames or removes a kernel")
        vet_code(ptx.reached([symbol]), unit.ptx.reached([symbol]))
        code, subset = identify(ptx, ptx.symbols[symbol], unit.capture.arithmetic), ptx.subset([symbol])
        cubin, resources = assemble_and_measure(unit.assembler, whole or subset, symbol, DEFAULT_SECONDS)
        return Compiled(code, subset, Candidate(cubin, symbol), resources, unit.assembler)

    def _instances_in(self, unit: Unit) -> list[str]:
        others = (symbol for symbol in unit.codes if unit is not self._unit or symbol != self._symbol)
        return [symbol for symbol in others if self._is_instance(unit, symbol)]

    def _is_instance(self, unit: Unit, symbol: str) -> bool:
        with self._lock:
            return [part.definition for part in unit.parts_of(symbol)[:1]] == [self.definition]

    def _is_replayable(self, kernel: Kernel) -> bool:
        return kernel.identity.key in self._inventory.recordings and kernel.identity.arch == self._kernel.identity.arch

    def _recorded_namesakes(self, capture: Capture) -> list[CapturedKernel]:
        named = (code for code in capture.kernels if written_name(code.name) == written_name(self._kernel.code.name))
        return [code for code in named if self._is_replayable(Kernel(capture, code))]

    def _faithful_shortcut(self) -> Shortcut | None:
        """Trimming drops the host code that makes a template's instances."""
        if self._unit.capture.compiler != "nvcc" or not self.parts[0].is_kernel or "template" in self.definition.head:
            return None
        try:
            shortcut = Shortcut(self._unit.front_end, self.definition)
            code = self._unit.codes_in(PtxModule(shortcut.compile(self.definition.source))).get(self._symbol)
        except (CompileError, DeclinedError):
            return None
        return shortcut if code and code.hash == self._kernel.code.hash else None

    @contextlib.contextmanager
    def _naming(self, unit: Unit) -> Iterator[None]:
        try:
            yield
        except (CompileError, DeclinedError) as error:
            raise type(error)(f"in {unit.capture.unit}, {error}") from error


def _build_with(unit: Unit, contents: Contents) -> None:
    try:
        unit.front_end.build(contents)
    except CompileError:
        try:
            unit.front_end.build({})
        except CompileError as error:
            raise PassSearchError(
                f"{unit.capture.unit} does not build with {unit.front_end.command.origin}, even unpatched: {error}. "
                f"End the command with `-- {unit.capture.compiler} ARG...`."
            ) from error
        raise


def _count(text: str) -> int:
    return len(list(functions_in([token for token in tokenise(text) if token.kind != "directive"])))
