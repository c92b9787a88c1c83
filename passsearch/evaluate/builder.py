"""Compiles recipes to cubins on the CPUs. Many threads may call one builder."""

import contextlib
import queue
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from passsearch.analysis.summary import KernelSummary
from passsearch.compile.sandbox import Sandbox
from passsearch.compile.splice import WAITING, Fragment
from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.errors import CompileError, DeclinedError
from passsearch.formats.blobs import digest
from passsearch.formats.capture import Capture
from passsearch.formats.guard import Guard
from passsearch.formats.inventory import Kernel
from passsearch.formats.manifest import Evidence, Toolchain, Variant
from passsearch.formats.recipe import Recipe
from passsearch.formats.recording import Launch
from passsearch.formats.results.trials import Status, Trial
from passsearch.guard.admission import maps_of
from passsearch.llvm.c_api import llvm_version
from passsearch.memo import Memo
from passsearch.nvidia.assemble import Assembler
from passsearch.nvidia.cubin import machine_code_hash
from passsearch.nvidia.resources import Resources, assemble_and_measure
from passsearch.processes import DEFAULT_SECONDS
from passsearch.replay.executor import Candidate
from passsearch.transforms.choices import Survey
from passsearch.workspace import Workspace

_KEPT_CUBINS = 128
_KEPT_KERNELS = 48


@dataclass(frozen=True)
class Traits:
    """What recipes a kernel can take."""

    summary: KernelSummary
    obstacle: str
    llvm_obstacle: str
    allows_register_bounds: bool
    toolchain: Toolchain
    mlir_pipelines: tuple[str, ...] = ()
    # By transform.
    surveys: dict[str, Survey] = field(default_factory=dict)


@dataclass(frozen=True)
class Built:
    recipe: Recipe
    candidate: Candidate
    # Equal for candidates that would run alike.
    code: str
    # Only for a candidate that was spliced into its whole unit.
    ptx_hash: str
    toolchain: Toolchain
    # Only for one that was not: what the performance model reads.
    ptx: str = ""
    resources: Resources | None = None
    # Whether each block would do the same if others were left out.
    has_independent_blocks: bool = False
    seconds: float = 0.0

    @property
    def guard(self) -> Guard:
        return self.candidate.guard

    def trial(self, status: Status, **outcome: Any) -> Trial:
        return Trial(recipe=self.recipe, status=status, cubin=self.code, compile_seconds=self.seconds, **outcome)

    def variant(self, evidence: Evidence) -> Variant:
        return Variant(
            recipe=self.recipe, guard=self.guard, ptx_hash=self.ptx_hash, toolchain=self.toolchain, evidence=evidence
        )


class _Assembled(NamedTuple):
    cubin: bytes
    symbol: str
    ptx: str = ""
    resources: Resources | None = None


class Builder:
    def __init__(
        self, workspace: Workspace, kernels: Sequence[Kernel], captures: Sequence[Capture], threads: int
    ) -> None:
        self._workspace, self.threads = workspace, threads
        self._kernels = {kernel.identity.key: kernel for kernel in kernels}
        self._captures = captures
        self._lock = threading.Lock()
        self._unit = lru_cache(_KEPT_KERNELS)(self._load_unit)
        self._compiler = lru_cache(_KEPT_KERNELS)(self._make_compiler)
        self._assembled: Memo[_Assembled] = Memo(_KEPT_CUBINS)
        self._sandboxes = [Sandbox(shares_forks=True) for _ in range(threads)]
        self._idle: queue.LifoQueue[Sandbox] = queue.LifoQueue()
        for sandbox in self._sandboxes:
            sandbox.start()
            self._idle.put(sandbox)

    def add(self, kernel: Kernel) -> None:
        self._kernels[kernel.identity.key] = kernel

    def traits(self, key: str, launch: Launch | None = None) -> Traits:
        """With a launch, they include the transforms' surveys."""
        compiler, assembler = self._tools(key)
        with self._sandbox(DEFAULT_SECONDS) as sandbox:
            return Traits(
                compiler.summary(sandbox),
                compiler.obstacle(),
                compiler.llvm_obstacle(sandbox),
                compiler.allows_register_bounds,
                assembler.toolchain(sandbox.call(llvm_version)),
                compiler.mlir_pipelines,
                compiler.surveys(launch, sandbox) if launch else {},
            )

    def build(self, key: str, recipe: Recipe, seconds: float, in_whole_unit: bool = False) -> Built | Trial:
        """A failure comes back as its trial. What is not built in its whole unit is a draft."""
        compiler, assembler = self._tools(key)
        unit = compiler.unit
        with self._sandbox(DEFAULT_SECONDS) as sandbox:
            # Preparing happens once, and must not count against one recipe's time.
            compiler.summary(sandbox)
            sandbox.seconds, started = seconds, time.monotonic()
            try:
                variant = compiler.compile(recipe, sandbox, is_draft=not in_whole_unit)
                fragment = variant.fragment
                if in_whole_unit:
                    cubin = assembler.assemble(f"{unit.ptx_text}\n{fragment.text}", seconds)
                    assembled = _Assembled(cubin, fragment.symbol)
                else:
                    assembled = self._assemble_alone(key, recipe, fragment, seconds)
            except DeclinedError as error:
                return Trial(recipe=recipe, status="declined", detail=str(error))
            except CompileError as error:
                return Trial(recipe=recipe, status="compile-error", detail=str(error), compile_seconds=_since(started))
        cubin, symbol, ptx, resources = assembled
        return Built(
            recipe=recipe,
            candidate=Candidate(cubin, symbol, variant.guard),
            code=machine_code_hash(cubin) + "".join(launch_map.tag for launch_map in maps_of(variant.guard)),
            ptx_hash=fragment.hash(unit.ptx) if in_whole_unit else "",
            toolchain=assembler.toolchain(variant.llvm),
            ptx=ptx,
            resources=resources,
            has_independent_blocks=bool(ptx) and "%nctaid" not in ptx and not WAITING.search(ptx),
            seconds=_since(started),
        )

    def close(self) -> None:
        for sandbox in self._sandboxes:
            sandbox.close()

    def _assemble_alone(self, key: str, recipe: Recipe, fragment: Fragment, seconds: float) -> _Assembled:
        """Many recipes give the same PTX, but for the names."""
        compiler, assembler = self._tools(key)

        def assemble() -> _Assembled:
            ptx = f"{compiler.unit.ptx.subset(fragment.references)}\n{fragment.text}"
            cubin, resources = assemble_and_measure(assembler, ptx, fragment.symbol, seconds)
            return _Assembled(cubin, fragment.symbol, ptx, resources)

        return self._assembled.get(digest(key + fragment.text.replace(recipe.key, "")), assemble)

    @contextlib.contextmanager
    def _sandbox(self, seconds: float) -> Iterator[Sandbox]:
        sandbox = self._idle.get()
        sandbox.seconds = seconds
        try:
            yield sandbox
        finally:
            self._idle.put(sandbox)

    def _tools(self, key: str) -> tuple[KernelCompiler, Assembler]:
        with self._lock:
            return self._compiler(key)

    def _make_compiler(self, key: str) -> tuple[KernelCompiler, Assembler]:
        unit, assembler = self._unit(self._kernels[key].capture)
        return KernelCompiler(unit, self._kernels[key].code), assembler

    def _load_unit(self, capture: Capture) -> tuple[UnitCode, Assembler]:
        return UnitCode.load(self._workspace, capture), Assembler.of(self._workspace, capture, self._captures)


def _since(started: float) -> float:
    return round(time.monotonic() - started, 3)
