"""Recipes written by hand."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path

from passsearch.compile.sandbox import Sandbox
from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.errors import CompileError, DeclinedError, PassSearchError, warn
from passsearch.formats.inventory import Inventory, Kernel, bare_name
from passsearch.formats.manifest import Evidence, Manifest, Variant
from passsearch.formats.recipe import Recipe
from passsearch.nvidia.assemble import Assembler
from passsearch.search.entries import write_entries
from passsearch.transforms.layout.solver import solve_layouts
from passsearch.transforms.registry import is_exact

# The recipes for a kernel, given whether its LLVM route is open.
Choose = Callable[[Kernel, Callable[[], bool]], Sequence[Recipe]]


def pin(
    inventory: Inventory,
    path: Path,
    kernels: Sequence[Kernel],
    choose: Choose,
    solves_layouts: bool = False,
    rtol: float = 0.0,
) -> dict[Kernel, list[Variant]]:
    """Makes the recipes each kernel's entry. If one does not compile, nothing is written."""
    Manifest.load_or_empty(path)
    obstacles = {kernel: kernel.capture.declined or _compiler(inventory, kernel).obstacle() for kernel in kernels}
    notes = [f"{bare_name(kernel.code.name)} cannot be tuned: {why}." for kernel, why in obstacles.items() if why]
    tunable = [kernel for kernel in kernels if not obstacles[kernel]]
    if not tunable:
        raise PassSearchError(notes[0])
    for note in notes:
        warn(note)
    with contextlib.closing(Sandbox()) as sandbox:
        variants = {kernel: _compile(inventory, kernel, choose, sandbox, solves_layouts, rtol) for kernel in tunable}
    write_entries(path, inventory, variants)
    return variants


def _compiler(inventory: Inventory, kernel: Kernel) -> KernelCompiler:
    return KernelCompiler(UnitCode.load(inventory.workspace, kernel.capture), kernel.code)


def with_best_layouts(recipe: Recipe, compiler: KernelCompiler, sandbox: Sandbox) -> Recipe:
    assert recipe.block
    if obstacle := compiler.llvm_obstacle(sandbox):
        raise DeclinedError(f"only the vendor route is open: {obstacle}")
    offers = sandbox.call(solve_layouts, compiler.prepared_ir(sandbox), recipe.block)
    name = bare_name(compiler.kernel.name)
    for reason in offers.declined:
        warn(f"in {name}, {reason}.")
    if not (offers.choices or offers.declined):
        warn(f"{name} has no bank conflicts that a layout would remove, so its shared memory is left alone.")
    return recipe.replace(layouts=offers.choices[0]) if offers.choices else recipe


def _compile(
    inventory: Inventory, kernel: Kernel, choose: Choose, sandbox: Sandbox, solves_layouts: bool, rtol: float
) -> list[Variant]:
    compiler, assembler = _compiler(inventory, kernel), Assembler.of(inventory.workspace, kernel.capture)
    unit = compiler.unit
    variants = []
    for recipe in choose(kernel, lambda: not compiler.llvm_obstacle(sandbox)):
        try:
            recipe = with_best_layouts(recipe, compiler, sandbox) if solves_layouts else recipe
            compiled = compiler.compile(recipe, sandbox)
            assembler.assemble(f"{unit.ptx_text}\n{compiled.fragment.text}", link=False)
        except (CompileError, DeclinedError) as error:
            raise PassSearchError(
                f"the recipe does not suit {bare_name(kernel.code.name)} in {kernel.capture.unit}: "
                f"{str(error).rstrip('.')}. "
                "The manifest is unchanged; change the recipe or narrow the pattern."
            ) from error
        variants.append(
            Variant(
                recipe=recipe,
                guard=compiled.guard,
                ptx_hash=compiled.fragment.hash(unit.ptx),
                toolchain=assembler.toolchain(compiled.llvm),
                evidence=Evidence(kind="pinned", rtol=None if is_exact(recipe) else rtol),
            )
        )
    return variants
