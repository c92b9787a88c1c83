"""The LLVM route's three stages. Each runs in the sandbox, and its result can be kept for the next recipe."""

from dataclasses import dataclass, replace

from passsearch.analysis.summary import KernelSummary, summarise, with_functor
from passsearch.compile import flushing
from passsearch.compile.local_arrays import with_arrays_in_registers
from passsearch.compile.prepare.builtins import unresolved
from passsearch.compile.prepare.extract import KernelSource, extract, find_kernel, has_indirect_calls
from passsearch.compile.prepare.lambdas import lambda_label
from passsearch.formats.capture import Arithmetic
from passsearch.formats.document import Model
from passsearch.formats.guard import Argument, DisjointPointer, ForwardPremises, IntegerArgument
from passsearch.formats.named import Named
from passsearch.formats.options.passes import llvm_pipeline
from passsearch.formats.recipe import Recipe
from passsearch.guard.conditions import Condition
from passsearch.guard.launch_maps import LaunchMap
from passsearch.llvm.c_api import llvm_version, set_options
from passsearch.llvm.module import KernelIr, Module
from passsearch.nvidia.names import demangle
from passsearch.transforms.registry import all_transforms, applicable_steps
from passsearch.transforms.transform import Optimising, Rewriting, Stage

# nvcc compares and branches in a small switch. LLVM's indirect branch costs a warp more, and costs registers.
_NO_SMALL_JUMP_TABLES = "-min-jump-table-entries=16"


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
    """Loads the transforms and builds the models' validators in the server, so that no fork has to."""
    models: list[type[Model]] = [Recipe, Named, Arithmetic, Argument, IntegerArgument, DisjointPointer, ForwardPremises]
    for model in (*models, *all_transforms().values(), *Condition.KINDS.values(), *LaunchMap.KINDS.values()):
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
    summary = replace(with_functor(summarise(module, kernel), module, kernel), lambda_label=label)
    return Prepared(ir, summary, llvm_version(), obstacle, bool(flushing.find_sites(module)))


def specialise(
    ir: KernelIr, recipe: Recipe, arithmetic: Arithmetic, is_clang: bool, protected: frozenset[int] | None = frozenset()
) -> tuple[KernelIr, list[Condition]]:
    """Applies a recipe's steps to the IR, and returns the conditions that they found to need.

    `protected` are the sites whose flushing must stay as it is. With None, every site is watched instead.
    """
    steps, work = applicable_steps(recipe), Rewriting(*ir.open(), recipe, arithmetic, is_clang)
    work.grid, work.block = recipe.grid, recipe.block
    work.remap([launch_map for step in steps if step.STAGE < Stage.FACTS for launch_map in step.launch_maps()])
    for step in steps:
        step.inspect(work)
    if protected is None:
        flushing.watch(work.module)
    elif protected:
        flushing.protect(work.module, protected)
    for step in steps:
        work.apply(step)
    work.module.verify()
    return KernelIr(work.module.bitcode(), ir.symbol, ir.target), work.conditions


def optimise(ir: KernelIr, recipe: Recipe, as_ptx: bool = True) -> str:
    module = _optimised(ir, recipe)
    return module.ptx() if as_ptx else module.text()


def watched_sites(ir: KernelIr, recipe: Recipe, as_nvcc: bool) -> dict[int, flushing.Outcome]:
    """Of a kernel that was specialised for watching: whether the recipe changes each site's flushing."""
    return flushing.outcomes(_optimised(ir, recipe), as_nvcc)


def settings_of(recipe: Recipe) -> Optimising:
    """All that optimising takes from a recipe."""
    settings = Optimising()
    for step in applicable_steps(recipe):
        step.configure(settings)
    return settings


def _optimised(ir: KernelIr, recipe: Recipe) -> Module:
    settings = settings_of(recipe)
    set_options([_NO_SMALL_JUMP_TABLES, *(f"-{name}={value}" for name, value in settings.options.items())])
    module = Module(ir.bitcode, replace(ir.target, codegen_level=settings.codegen_level))
    module.run(llvm_pipeline(settings.pipeline))
    module.run("elim-avail-extern,globaldce")
    if "unroll-threshold" not in settings.options:
        module = with_arrays_in_registers(module)
    module.run(",".join(dict.fromkeys(settings.afterwards)))
    for finish in settings.finishing:
        finish(module)
    module.verify()
    return module
