from collections.abc import Callable
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from passsearch.cli import options
from passsearch.errors import UsageError
from passsearch.formats.document import describe
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.recipe import DEFAULT_PASSES, Recipe
from passsearch.report.terminal import say, short_name
from passsearch.transforms.registry import parse_step
from passsearch.transforms.words import describe_recipe, recipe_advice
from passsearch.workflow.bundling import refresh_bundle
from passsearch.workflow.pinning import pin
from passsearch.workflow.pinning_parameters import parameter_recipes
from passsearch.workspace import Workspace


def _extents(text: str | None, option: str) -> tuple[int, ...] | None:
    return (*options.parse_integers(text, option), 1, 1)[: max(3, text.count(",") + 1)] if text else None


def run(
    pattern: options.PatternArgument,
    passes: Annotated[str | None, typer.Option(metavar="P", help=f"LLVM passes. Default: {DEFAULT_PASSES}.")] = None,
    no_alias: Annotated[bool, typer.Option("--no-alias", help="Pointer arguments do not overlap.")] = False,
    block: Annotated[str | None, typer.Option(metavar="X,Y,Z", help="The block that launches will have.")] = None,
    min_blocks: Annotated[int | None, typer.Option(metavar="N", help="Blocks to fit on a multiprocessor.")] = None,
    route: Annotated[str | None, typer.Option(metavar="llvm|vendor", help="Default: LLVM where it is open.")] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=N", help="A declared parameter or argument.")
    ] = None,
    grid: Annotated[str | None, typer.Option(metavar="X,Y,Z", help="With --set: the grid that launches have.")] = None,
    shared_layout: Annotated[
        str | None, typer.Option(metavar="auto", help="With --block: the layout with the fewest bank conflicts.")
    ] = None,
    mlir: Annotated[str, typer.Option(metavar="P", help="MLIR passes, which run ahead of LLVM's.")] = "",
    step_texts: Annotated[
        list[str] | None,
        typer.Option("--step", metavar="NAME[:KEY=VALUE,...]", help="A step that `passsearch transforms` lists."),
    ] = None,
    rtol: Annotated[float, typer.Option(metavar="X", help="The error that you accept of an inexact step.")] = 0.0,
    bundle: options.BundleOption = False,
    manifest: options.ManifestOption = None,
) -> None:
    """Write a recipe by hand for the kernels that match. It is guarded, but not measured or checked."""
    extents, given = _extents(block, "--block"), options.parse_assignments(assignments or [], "--set")
    steps = [parse_step(text) for text in step_texts or ()]
    stored, names = [step.stored for step in steps], {step.NAME for step in steps}
    if (inexact := next((step for step in steps if not step.is_exact), None)) and not options.check_rtol(rtol):
        raise UsageError(f"--step {inexact.stored} changes results. Add --rtol X with the error that you accept.")
    if given and (route or no_alias or passes is not None):
        raise UsageError("--set compiles with the project's own compiler. Leave out --route, --passes and --no-alias.")
    if grid and not (given and block):
        raise UsageError("--grid names the launch that parameters are for. Add --set NAME=N and --block X,Y,Z.")
    if min_blocks is not None and not (extents or "block" in names):
        raise UsageError("--min-blocks needs the block that launches will have. Add --block X,Y,Z.")
    if shared_layout not in (None, "auto") or (shared_layout and not extents):
        raise UsageError("--shared-layout takes `auto`, and needs the block that launches will have: --block X,Y,Z.")
    if (shared_layout or mlir) and (given or route == "vendor"):
        raise UsageError("--shared-layout and --mlir need the LLVM route. Leave out --set and --route.")
    fields: dict[str, Any] = {"no_alias": no_alias, "block": extents, "min_blocks": min_blocks, "mlir": mlir}
    fields |= {"grid": _extents(grid, "--grid"), "steps": stored}

    def recipe(route: str) -> Recipe:
        default = DEFAULT_PASSES if route == "llvm" and "passes" not in names else ""
        try:
            return Recipe.model_validate({**fields, "route": route, "passes": default if passes is None else passes})
        except ValidationError as error:
            raise UsageError(f"the recipe is not valid: {describe(error)}.") from error

    wanted = recipe(route or "llvm")

    def choose(kernel: Kernel, is_llvm_open: Callable[[], bool]) -> list[Recipe]:
        if given:
            recipes = parameter_recipes(inventory, kernel, given, wanted.grid, wanted.block)
            return [found.replace(min_blocks=min_blocks, steps=stored) for found in recipes]
        is_settled = route or no_alias or mlir or passes is not None or any("vendor" not in s.ROUTES for s in steps)
        return [wanted if is_settled or is_llvm_open() else recipe("vendor")]

    workspace = Workspace.here()
    inventory = Inventory(workspace)
    pinned = pin(
        inventory, workspace.manifest(manifest), inventory.matching(pattern), choose, bool(shared_layout), rtol
    )
    for kernel, variants in pinned.items():
        place = f"{short_name(kernel.code.name)} in {kernel.capture.unit}, {kernel.identity.arch}"
        say(f"Pinned, unconfirmed: {place}: {describe_recipe(variants[0].recipe)}")
        for advice in recipe_advice(variants[0].recipe):
            say(f"  {advice}")
    refresh_bundle(inventory, workspace.manifest(manifest), create=bundle)
