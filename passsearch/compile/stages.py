"""The LLVM route's three stages. Each runs in the sandbox, and its result can be kept for the next recipe."""

from dataclasses import dataclass, replace

from passsearch.compile import flushing
from passsearch.compile.coarsening import check_coarsening, coarsen
from passsearch.compile.fixed_values import apply_alignment, apply_extents, apply_ranges, apply_scalars, check_reshape
from passsearch.compile.fusion import fix_fusion
from passsearch.compile.local_arrays import with_arrays_in_registers
from passsearch.compile.no_alias import apply_no_alias, prove_reach
from passsearch.compile.shared_layout import apply_layouts
from passsearch.errors import DeclinedError
from passsearch.formats.capture import Arithmetic
from passsearch.formats.geometry import launched_grid
from passsearch.formats.guard import DisjointPointer, Guard
from passsearch.formats.passes import llvm_pipeline
from passsearch.formats.recipe import Recipe
from passsearch.ir.builtins.resolve import unresolved
from passsearch.ir.extract import KernelSource, extract, find_kernel, has_indirect_calls
from passsearch.ir.lambdas import lambda_label
from passsearch.ir.llvm.c_api import llvm_version, set_options
from passsearch.ir.llvm.module import Module, Target
from passsearch.ir.llvm.values import Value
from passsearch.ir.names import demangle
from passsearch.ir.summary import KernelSummary, summarise

# nvcc compares and branches in a small switch. LLVM's indirect branch costs a warp more, and costs registers.
_NO_SMALL_JUMP_TABLES = "-min-jump-table-entries=16"


@dataclass(frozen=True)
class KernelIr:
    bitcode: bytes
    symbol: str
    target: Target

    def open(self) -> tuple[Module, Value]:
        module = Module(self.bitcode, self.target)
        kernel = module.function(self.symbol)
        assert kernel
        return module, kernel


@dataclass(frozen=True)
class Prepared:
    ir: KernelIr
    summary: KernelSummary
    llvm: str
    # Why the LLVM route is closed, if it is.
    obstacle: str
    # Whether a pass could change where it flushes denormals.
    is_fragile: bool


def warm_up() -> None:
    """Builds the models' validators in the server, so that no fork has to."""
    for model in (Recipe, Guard, DisjointPointer, Arithmetic):
        model.model_rebuild()


def prepare(source: KernelSource, unit_functions: frozenset[str]) -> Prepared:
    """`unit_functions` are those that the vendor's PTX leaves to the device linker."""
    module = Module(source.bitcode, source.target)
    label = lambda_label(find_kernel(module, source))
    kernel = extract(module, source)
    missing = [demangle(name) or name for name in unresolved(module) if name not in unit_functions]
    obstacle = f"it calls {', '.join(missing[:3])}, which only NVIDIA's compiler defines" if missing else ""
    if has_indirect_calls(module):
        obstacle = "it calls through a function pointer"
    ir = KernelIr(module.bitcode(), source.symbol, source.target)
    summary = replace(summarise(module, kernel), lambda_label=label)
    return Prepared(ir, summary, llvm_version(), obstacle, bool(flushing.find_sites(module)))


def specialise(
    ir: KernelIr, recipe: Recipe, arithmetic: Arithmetic, is_clang: bool, protected: frozenset[int] | None = frozenset()
) -> tuple[KernelIr, Guard]:
    """Applies a recipe's facts, and returns the guard on arguments that they need.

    `protected` are the sites whose flushing must stay as it is. With None, every site is watched instead.
    """
    module, kernel = ir.open()
    if recipe.block and recipe.reshape:
        check_reshape(module, recipe.block, recipe.reshape)
    if recipe.coarsen:
        check_coarsening(module, recipe.coarsen)
    grid = recipe.grid and recipe.block and launched_grid(recipe.grid, recipe.block, recipe.reshape, recipe.coarsen)
    if recipe.grid and not grid:
        raise DeclinedError("the new shape does not divide the grid")
    # The proofs are easiest on the code as it was written.
    reach = prove_reach(module, kernel, recipe.scalars, recipe.grid, recipe.block) if recipe.no_alias else None
    if protected is None:
        flushing.watch(module)
    elif protected:
        flushing.protect(module, protected)
    # Fusion comes first, so that no fact can fold or move a product that the baseline fuses.
    fix_fusion(module, recipe.fusion, arithmetic, is_clang)
    if recipe.coarsen:
        coarsen(module, kernel, recipe.coarsen)
    if reach and not reach.is_complete:
        reach = prove_reach(module, kernel, recipe.scalars, grid, recipe.launched_block)
    disjoint = apply_no_alias(module, kernel, reach) if reach else ()
    premises = reach.premises if reach and any(pointer.forward for pointer in disjoint) else None
    aligned = apply_alignment(module, kernel) if recipe.aligned else ()
    apply_scalars(module, kernel, recipe.scalars)
    apply_ranges(module, kernel, recipe.ranges)
    if recipe.launched_block:
        apply_extents(module, "tid", recipe.launched_block)
    if grid:
        apply_extents(module, "ctaid", grid)
    if recipe.layouts:
        apply_layouts(module, recipe.layouts)
    module.verify()
    guard = Guard(scalars=recipe.scalars, ranges=recipe.ranges, aligned=aligned, disjoint=disjoint, premises=premises)
    return KernelIr(module.bitcode(), ir.symbol, ir.target), guard


def optimise(ir: KernelIr, recipe: Recipe, as_ptx: bool = True) -> str:
    module = _optimised(ir, recipe)
    return module.ptx() if as_ptx else module.text()


def watched_sites(ir: KernelIr, recipe: Recipe, with_integers: bool) -> dict[int, bool]:
    """Of a kernel that was specialised for watching: whether the recipe changes each site's flushing."""
    return flushing.outcomes(_optimised(ir, recipe), with_integers)


def _optimised(ir: KernelIr, recipe: Recipe) -> Module:
    set_options([_NO_SMALL_JUMP_TABLES, *(f"-{name}={value}" for name, value in recipe.options.items())])
    module = Module(ir.bitcode, replace(ir.target, codegen_level=recipe.codegen_level))
    module.run(llvm_pipeline(recipe.passes))
    module.run("elim-avail-extern,globaldce")
    if "unroll-threshold" not in recipe.options:
        module = with_arrays_in_registers(module)
    module.verify()
    return module
