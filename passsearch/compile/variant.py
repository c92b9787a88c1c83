"""The one way from a recipe to PTX and a guard, for the search and for release builds alike."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

from passsearch.analysis.summary import KernelSummary
from passsearch.compile import stages
from passsearch.compile.flushing import Outcome
from passsearch.compile.functors import with_functor_check
from passsearch.compile.mlir.imported import through_mlir
from passsearch.compile.mlir.lowering import lowered_ir
from passsearch.compile.prepare.extract import KernelSource
from passsearch.compile.prepare.meetings import parted_meetings
from passsearch.compile.recursion import check_recursion
from passsearch.compile.sandbox import Sandbox
from passsearch.compile.source.parameters import ParameterisedKernel
from passsearch.compile.splice import WAITING, Fragment, finished, llvm_fragment, vendor_fragment
from passsearch.compile.unit import UnitCode
from passsearch.errors import CompileError, DeclinedError, UnsafeError
from passsearch.formats.blobs import digest
from passsearch.formats.capture import CapturedKernel
from passsearch.formats.guard import GRID_LIMITS, ForwardPremises, Guard
from passsearch.formats.lowerings import STOCK, Lowering, MlirKernel
from passsearch.formats.manifest import Variant
from passsearch.formats.options.mlir_passes import reorders_memory
from passsearch.formats.options.tiling import Tiling
from passsearch.formats.recipe import DEFAULT_PASSES, Recipe
from passsearch.formats.recording import Launch
from passsearch.guard.admission import applied_guard, conditions_of, guard_of
from passsearch.guard.conditions import Condition
from passsearch.guard.disjoint import AreDisjoint
from passsearch.guard.functor import functor_of
from passsearch.llvm.module import KernelIr, Target
from passsearch.memo import Memo
from passsearch.nvidia.ptx import RUNTIME_FUNCTIONS, PtxModule, rename
from passsearch.transforms.choices import Survey
from passsearch.transforms.linalg import TileLinalg, tiling_of
from passsearch.transforms.registry import all_transforms, applicable_steps, is_exact, launch_maps, recipe_of, steps_of
from passsearch.transforms.transform import Stage, Transform

_KEPT_OF_A_STAGE = 64
_NO_IR = "the compiler gave no LLVM IR for this unit"


@dataclass(frozen=True)
class CompiledVariant:
    fragment: Fragment
    guard: Guard
    llvm: str | None
    llvm_ptx: str = ""
    # For the names in that PTX which can differ in another checkout.
    placeholders: dict[str, str] = field(default_factory=dict)
    # Whether its passes had to be kept from changing where it flushes denormals.
    is_protected: bool = False

    @property
    def portable_ptx(self) -> str:
        module = PtxModule(self.llvm_ptx)
        return rename(module.subset(entry.name for entry in module.entries), self.placeholders)


class KernelCompiler:
    """Compiles one kernel's recipes. Threads may share it, each with a sandbox of its own."""

    def __init__(self, unit: UnitCode, kernel: CapturedKernel, as_format_1: bool = False) -> None:
        self.unit = unit
        self.kernel = kernel
        self._as_format_1 = as_format_1
        self._reached = unit.ptx.reached([kernel.mangled])
        # Only a kernel that is written in MLIR has more than one.
        self._prepared: dict[Lowering, stages.Prepared | str] = {}
        self._preparing: dict[Lowering, threading.Lock] = {}
        self._specialised: Memo[tuple[KernelIr, list[Condition]]] = Memo(_KEPT_OF_A_STAGE)
        self._optimised: Memo[str] = Memo(_KEPT_OF_A_STAGE)
        self._folded_by_baseline: dict[Lowering, frozenset[int]] = {}
        self._seen_safe: set[Hashable] = set()

    def obstacle(self) -> str:
        """Why the kernel can have no variant at all, if so."""
        own = [s.name for s in self._reached if s.is_state and not s.text.startswith((".visible", ".extern", ".weak"))]
        if not self.unit.relocatable:
            own = list(self.kernel.variables)
        is_exported = self._reached[0].text.startswith((".visible", ".weak"))
        if self.unit.weak_stubs and self.kernel.is_template and is_exported and own:
            return f"other units may hold this template too, each with its own copy of {own[0]}"
        return ""

    def llvm_obstacle(self, sandbox: Sandbox) -> str:
        """Why only the vendor route is open, if so."""
        prepared = self._prepare(sandbox)
        return prepared if isinstance(prepared, str) else prepared.obstacle

    def summary(self, sandbox: Sandbox) -> KernelSummary:
        prepared = self._prepare(sandbox)
        return KernelSummary() if isinstance(prepared, str) else prepared.summary

    @property
    def allows_register_bounds(self) -> bool:
        """Under separate compilation, nvlink fails if a callee needs more registers than its caller may use.

        Warps that trade registers wait forever if their block began with fewer.
        """
        calls = (s for s in self._reached if s.kind == "func" and s.name not in RUNTIME_FUNCTIONS)
        trades_registers = any("setmaxnreg." in symbol.text for symbol in self._reached)
        return not (trades_registers or (self.unit.relocatable and any(calls)))

    def compile(
        self, recipe: Recipe, sandbox: Sandbox, bundled: tuple[str, Guard] | None = None, is_draft: bool = False
    ) -> CompiledVariant:
        """Raises DeclinedError for an unsafe recipe, and CompileError where LLVM fails.

        `bundled` is what LLVM made of this recipe earlier: a `portable_ptx`, and its guard. A draft is only for a
        first timing, and may flush denormals otherwise than the baseline.
        """
        if obstacle := self.obstacle():
            raise DeclinedError(obstacle)
        steps = applicable_steps(recipe)
        needed = [condition for step in steps for condition in step.conditions()]
        if recipe.route == "source":
            fragment, waits = ParameterisedKernel(self.unit, self.kernel).compile(recipe, sandbox.seconds)
            return CompiledVariant(fragment, _guard(recipe, needed, fragment, waits), None)
        unit, mangled = self.unit.ptx, self.kernel.mangled
        shared = (s.name for s in self._reached if s.is_state or s.kind == "entry" or not s.is_definition)
        placeholders = {name: f"$unit_{index}" for index, name in enumerate(shared)}
        ptx, found, llvm, protected = "", list[Condition](), None, frozenset[int]()
        if recipe.route == "vendor":
            fragment = vendor_fragment(unit, mangled, recipe)
        else:
            if bundled:
                ptx = rename(bundled[0], {new: old for old, new in placeholders.items()})
                found = conditions_of(bundled[1])
            else:
                protected = self._endangered_sites(recipe, sandbox, is_draft)
                ir, found, llvm = self._specialise(recipe, sandbox, protected)
                # Recipes that differ only in their PTX steps, or in facts that change nothing, meet here.
                inputs = digest(ir.bitcode), repr(stages.settings_of(recipe))
                ptx = self._optimised.get(inputs, lambda: sandbox.call(stages.optimise, ir, recipe))
            fragment = llvm_fragment(unit, mangled, recipe, ptx, unit.entries.index(unit.symbols[mangled]))
        vendor_code = self._reached if recipe.route == "vendor" else ()
        original = unit.symbols[mangled]
        fragment = finished(fragment, self.unit, original, recipe, self.allows_register_bounds, vendor_code)
        if functor := functor_of(found):
            if launch_maps(recipe):
                raise DeclinedError(
                    "a variant with a functor falls back on the original's code, so it keeps the launch"
                )
            fragment = with_functor_check(fragment, unit, mangled, functor)
        check_recursion(self.unit, mangled, fragment, sandbox.seconds)
        waits = any(WAITING.search(symbol.text) for symbol in self._reached if not symbol.is_variable)
        waits = waits and not any(step.RULES_OUT_WAITING for step in steps)
        guard = _guard(recipe, [*needed, *found], fragment, waits)
        return CompiledVariant(fragment, guard, llvm, ptx, placeholders, bool(protected))

    def recompile(self, variant: Variant, sandbox: Sandbox) -> CompiledVariant:
        """A stored variant's code, or else what its recipe now yields."""
        found = self._reproduce(variant, sandbox)
        return found[1] if found else self.compile(variant.recipe, sandbox)

    def recompiled_ir(self, variant: Variant, sandbox: Sandbox) -> str:
        found = self._reproduce(variant, sandbox)
        return (found[0] if found else self).optimised_ir(variant.recipe, sandbox)

    def _reproduce(self, variant: Variant, sandbox: Sandbox) -> tuple["KernelCompiler", CompiledVariant] | None:
        """Whichever gives the variant: this compiler, or one that prepares the kernel as format 1 did."""
        for compiler in (self, self._of_format_1) if variant.recipe.route == "llvm" else ():
            try:
                compiled = compiler.compile(variant.recipe, sandbox)
                applied_guard(variant.guard, compiled.guard)
            except (CompileError, DeclinedError):
                continue
            if compiled.fragment.hash(self.unit.ptx) == variant.ptx_hash:
                if compiler is not self:
                    self.check_format_1(sandbox)
                return compiler, compiled
        return None

    def check_format_1(self, sandbox: Sandbox) -> None:
        """Raises UnsafeError if that release's code for the kernel parted threads that have to meet."""
        then, now = (sandbox.call(parted_meetings, each.prepared_ir(sandbox)) for each in (self._of_format_1, self))
        if then > now:
            raise UnsafeError("its code had a copy of a barrier or warp operation on each side of a branch")

    @cached_property
    def _of_format_1(self) -> "KernelCompiler":
        return KernelCompiler(self.unit, self.kernel, as_format_1=True)

    def surveys(self, launch: Launch, sandbox: Sandbox) -> dict[str, Survey]:
        """By transform. A search goes on without one that fails."""
        if self.obstacle() or self.llvm_obstacle(sandbox):
            return {}
        surveys, prepared = {}, self._open_route(sandbox)
        for name, transform in all_transforms().items():
            if any("survey" in vars(base) for base in transform.__mro__ if base is not Transform):
                try:
                    surveys[name] = sandbox.call(transform.survey, prepared.ir, prepared.summary, launch)
                except (CompileError, DeclinedError) as error:
                    surveys[name] = Survey(notes=(f"{name} was not tried: {error}",))
        if tilings := [choice for choice in self._lowered_beforehand if isinstance(choice, Tiling)]:
            surveys[TileLinalg.NAME] = Survey(tuple((TileLinalg(**dict(tiling)).stored,) for tiling in tilings))
        return surveys

    def original_ir(self, sandbox: Sandbox) -> bytes:
        """The bitcode that every recipe starts from."""
        return self.prepared_ir(sandbox).bitcode

    def prepared_ir(self, sandbox: Sandbox) -> KernelIr:
        return self._open_route(sandbox).ir

    def optimised_ir(self, recipe: Recipe, sandbox: Sandbox) -> str:
        ir = self._specialise(recipe, sandbox, self._endangered_sites(recipe, sandbox))[0]
        return sandbox.call(stages.optimise, ir, recipe, as_ptx=False)

    @property
    def mlir_pipelines(self) -> tuple[str, ...]:
        """Those that were lowered beforehand. A CUDA kernel has none."""
        return tuple(choice for choice in self._lowered_beforehand if choice and isinstance(choice, str))

    def needs_mlir(self, recipe: Recipe) -> bool:
        return (tiling_of(recipe) or recipe.mlir) not in (STOCK, *self._lowered_beforehand)

    @property
    def _in_mlir(self) -> MlirKernel | None:
        return self.unit.lowerings.kernels.get(self.kernel.mangled) if self.unit.lowerings else None

    @property
    def _lowered_beforehand(self) -> list[Lowering]:
        return list(self._in_mlir.candidates) if self._in_mlir else []

    def _lowering(self, recipe: Recipe) -> Lowering:
        if (tiling := tiling_of(recipe)) and not (self._in_mlir and self._in_mlir.extents):
            raise DeclinedError(f"the step {TileLinalg.NAME} needs a kernel that is written in linalg")
        return tiling or (recipe.mlir if self.unit.lowerings else STOCK)

    def _open_route(self, sandbox: Sandbox, pipeline: Lowering = STOCK) -> stages.Prepared:
        prepared = self._prepare(sandbox, pipeline)
        if isinstance(prepared, str) or prepared.obstacle:
            reason = prepared if isinstance(prepared, str) else prepared.obstacle
            raise DeclinedError(reason if pipeline else f"only the vendor route is open: {reason}")
        return prepared

    def _endangered_sites(self, recipe: Recipe, sandbox: Sandbox, is_draft: bool = False) -> frozenset[int]:
        """Where the recipe would flush otherwise than the baseline, which folds what LLVM does with no facts."""
        pipeline = self._lowering(recipe)
        if not is_exact(recipe) or not self._open_route(sandbox, pipeline).is_fragile:
            return frozenset()

        def watch(watched: Recipe, as_nvcc: bool = False) -> dict[int, Outcome]:
            ir = self._specialise(watched, sandbox, None)[0]
            return sandbox.call(stages.watched_sites, ir, watched, as_nvcc)

        if pipeline not in self._folded_by_baseline:
            is_nvcc = not (self.unit.is_clang or self.unit.lowerings)
            tiled = [step.stored for step in steps_of(recipe) if isinstance(step, TileLinalg)]
            mlir = pipeline if isinstance(pipeline, str) else STOCK
            plain = watch(Recipe(route="llvm", passes=DEFAULT_PASSES, mlir=mlir, steps=tuple(tiled)), is_nvcc)
            self._folded_by_baseline[pipeline] = frozenset(site for site in plain if plain[site] is Outcome.CHANGED)
        # Watching doubles LLVM's time, and its outcome seldom depends on more than this.
        folded_anyway, likeness = self._folded_by_baseline[pipeline], (pipeline, recipe.fusion, recipe.scalars)
        if is_draft and not folded_anyway and likeness in self._seen_safe:
            return frozenset()
        outcomes = watch(recipe)
        if not (endangered := frozenset(site for site in outcomes if outcomes[site] is not Outcome.KEPT)):
            self._seen_safe.add(likeness)
        if any(outcomes[site] is not Outcome.CHANGED for site in folded_anyway & outcomes.keys()):
            raise UnsafeError("its passes keep an operation that the baseline folds, which changes denormals and NaNs")
        return endangered - folded_anyway

    def _specialise(
        self, recipe: Recipe, sandbox: Sandbox, protected: frozenset[int] | None = frozenset()
    ) -> tuple[KernelIr, list[Condition], str]:
        prepared = self._open_route(sandbox, self._lowering(recipe))
        facts = recipe_of(recipe.route, (step for step in steps_of(recipe) if step.STAGE < Stage.PASSES))

        def specialise() -> tuple[KernelIr, list[Condition]]:
            unit = self.unit
            result = sandbox.call(stages.specialise, prepared.ir, facts, unit.arithmetic, unit.is_clang, protected)
            if recipe.mlir and not self.unit.lowerings:
                result = through_mlir(result[0], recipe.mlir, sandbox), result[1]
            elif tiling_of(recipe):
                # Tiles take the memrefs not to overlap. What those reach is proved for the application's launch.
                assumed = Recipe(route="llvm", no_alias=True, grid=recipe.grid, block=recipe.block)
                others = [condition for condition in result[1] if not isinstance(condition, AreDisjoint)]
                result = result[0], [*others, *self._specialise(assumed, sandbox)[1]]
            elif reorders_memory(recipe.mlir):
                # Those passes took the source's memrefs not to overlap, even ones whose accesses they removed.
                assumed = facts.replace(mlir=STOCK, no_alias=True, layouts=())
                result = result[0], self._specialise(assumed, sandbox)[1]
            elif self.unit.lowerings:
                result = result[0], list(map(_with_forward_pointers, result[1]))
            return result

        return *self._specialised.get((facts.key, protected), specialise), prepared.llvm

    def _prepare(self, sandbox: Sandbox, pipeline: Lowering = STOCK) -> stages.Prepared | str:
        with self._preparing.setdefault(pipeline, threading.Lock()):
            if pipeline not in self._prepared:
                try:
                    self._prepared[pipeline] = self._extract(sandbox, pipeline)
                except (CompileError, DeclinedError) as error:
                    self._prepared[pipeline] = str(error)
            return self._prepared[pipeline]

    def _extract(self, sandbox: Sandbox, pipeline: Lowering) -> stages.Prepared:
        unit, ptx, code = self.unit, self.unit.ptx, self.unit.bitcode
        if unit.lowerings:
            code = lowered_ir(unit.lowerings, self.kernel.mangled, pipeline, sandbox).encode()
        if code is None:
            raise DeclinedError(_NO_IR)
        source = KernelSource(
            bitcode=code,
            libdevice=unit.libdevice,
            symbol=self.kernel.mangled,
            target=Target(ptx.target, ptx.version),
            arithmetic=unit.arithmetic,
            parameters=ptx.symbols[self.kernel.mangled].parameters,
            unit_variables=frozenset(symbol.name for symbol in ptx.items if symbol.is_state),
            as_format_1=self._as_format_1,
        )
        linked = frozenset(s.name for s in self._reached if s.kind == "func" and not s.is_definition)
        if linked - RUNTIME_FUNCTIONS and any(symbol.kind == "shared" for symbol in self._reached):
            raise DeclinedError("a function in another unit may use the kernel's shared memory by name")
        return sandbox.call(stages.prepare, source, linked)


def _guard(recipe: Recipe, conditions: list[Condition], fragment: Fragment, waits: bool) -> Guard:
    # A load through the non-coherent cache may be moved ahead of the wait for the kernel before.
    needs_order = "griddepcontrol.wait" in fragment.text and "ld.global.nc" in fragment.text
    in_graphs = any(step.SERVES_GRAPHS for step in steps_of(recipe))
    return guard_of(conditions, launch_maps(recipe), waits).replace(in_graphs=in_graphs, needs_order=needs_order)


def _with_forward_pointers(condition: Condition) -> Condition:
    """A memref is only ever used from its start up, whatever the launch."""
    if not isinstance(condition, AreDisjoint):
        return condition
    pointers = tuple(pointer.replace(forward=True) for pointer in condition.pointers)
    return condition.replace(pointers=pointers, premises=ForwardPremises(max_grid_x=GRID_LIMITS[0]))
