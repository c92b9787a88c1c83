"""Recipes written by hand."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from passsearch.compile.sandbox import Sandbox
from passsearch.compile.splitting import by_capture, compilers_for
from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.errors import CompileError, DeclinedError, PassSearchError, warn
from passsearch.formats.inventory import Inventory, Kernel, bare_name
from passsearch.formats.manifest import Evidence, Manifest, Variant
from passsearch.formats.recipe import Recipe
from passsearch.nvidia.assemble import Assembler
from passsearch.processes import DEFAULT_SECONDS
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
    obstacles = {kernel: why for group in by_capture(kernels) for kernel, why in _obstacles(inventory, group)}
    notes = [f"{bare_name(kernel.code.name)} cannot be tuned: {why}." for kernel, why in obstacles.items() if why]
    tunable = [kernel for kernel in kernels if not obstacles[kernel]]
    if not tunable:
        raise PassSearchError(notes[0])
    for note in notes:
        warn(note)
    variants: dict[Kernel, list[Variant]] = {kernel: [] for kernel in tunable}
    with contextlib.closing(Sandbox()) as sandbox:
        for group in by_capture(tunable):
            for kernel, variant in _compile(inventory, group, choose, sandbox, solves_layouts, rtol):
                variants[kernel].append(variant)
    write_entries(path, inventory, variants)
    return variants


def _obstacles(inventory: Inventory, kernels: Sequence[Kernel]) -> list[tuple[Kernel, str]]:
    if declined := kernels[0].capture.declined:
        return [(kernel, declined) for kernel in kernels]
    unit = UnitCode.load(inventory.workspace, kernels[0].capture)
    return [(kernel, KernelCompiler(unit, kernel.code).obstacle()) for kernel in kernels]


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
    inventory: Inventory, kernels: list[Kernel], choose: Choose, sandbox: Sandbox, solves_layouts: bool, rtol: float
) -> list[tuple[Kernel, Variant]]:
    """The kernels are one capture's. Their variants are assembled together, as a release build does."""
    capture = kernels[0].capture
    unit, assembler = UnitCode.load(inventory.workspace, capture), Assembler.of(inventory.workspace, capture)
    variants, texts = [], [unit.ptx_text]
    for kernel, compiler in zip(kernels, compilers_for(unit, [k.code for k in kernels], sandbox), strict=True):
        for recipe in choose(kernel, partial(_is_llvm_open, compiler, sandbox)):
            with _blaming([kernel]):
                recipe = with_best_layouts(recipe, compiler, sandbox) if solves_layouts else recipe
                compiled = compiler.compile(recipe, sandbox)
            variant = Variant(
                recipe=recipe,
                guard=compiled.guard,
                ptx_hash=compiled.fragment.hash(unit.ptx),
                toolchain=assembler.toolchain(compiled.llvm),
                evidence=Evidence(kind="pinned", rtol=None if is_exact(recipe) else rtol),
            )
            variants.append((kernel, variant))
            texts.append(compiled.fragment.text)
    with _blaming(kernels):
        assembler.assemble("\n".join(texts), DEFAULT_SECONDS * min(len(kernels), 100), link=False)
    return variants


def _is_llvm_open(compiler: KernelCompiler, sandbox: Sandbox) -> bool:
    return not compiler.llvm_obstacle(sandbox)


@contextlib.contextmanager
def _blaming(kernels: Sequence[Kernel]) -> Iterator[None]:
    try:
        yield
    except (CompileError, DeclinedError) as error:
        named = "one of the kernels" if kernels[1:] else bare_name(kernels[0].code.name)
        raise PassSearchError(
            f"the recipe does not suit {named} in {kernels[0].capture.unit}: {str(error).rstrip('.')}. "
            "The manifest is unchanged; change the recipe or narrow the pattern."
        ) from error
