from typing import Annotated

import typer

from passsearch.cli import options
from passsearch.formats.recipe import DEFAULT_PASSES
from passsearch.project import Project
from passsearch.report.terminal import say, short_name
from passsearch.transforms.words import describe_recipe, recipe_advice
from passsearch.workflow.recipe_options import RecipeOptions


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
    recipe = RecipeOptions(
        steps=step_texts or (),
        passes=passes,
        no_alias=no_alias,
        block=options.parse_integers(block, "--block") if block else None,
        min_blocks=min_blocks,
        route=route,
        values=options.parse_assignments(assignments or [], "--set"),
        grid=options.parse_integers(grid, "--grid") if grid else None,
        shared_layout=shared_layout,
        mlir=mlir,
    )
    for kernel, variants in Project(manifest=manifest).pin(pattern, recipe, rtol=rtol, bundle=bundle).items():
        place = f"{short_name(kernel.name)} in {kernel.unit}, {kernel.arch}"
        say(f"Pinned, unconfirmed: {place}: {describe_recipe(variants[0].recipe)}")
        for advice in recipe_advice(variants[0].recipe):
            say(f"  {advice}")
