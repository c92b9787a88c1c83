"""Recipes for parameter values that are given by hand."""

from collections.abc import Mapping

from passsearch.compile.source.parameters import ParameterisedKernel
from passsearch.compile.unit import UnitCode
from passsearch.errors import DeclinedError, PassSearchError, UsageError
from passsearch.formats.document import Dim3
from passsearch.formats.inventory import Inventory, Kernel, bare_name
from passsearch.formats.recipe import Recipe


def parameter_recipes(
    inventory: Inventory, kernel: Kernel, given: Mapping[str, int], grid: Dim3 | None, block: Dim3 | None
) -> list[Recipe]:
    """`given` holds parameters and arguments. With no grid, there is a recipe for each recorded launch that agrees."""
    name = bare_name(kernel.code.name)
    try:
        declared = ParameterisedKernel(UnitCode.load(inventory.workspace, kernel.capture), kernel.code)
        macros, names = declared.declaration.macros, declared.arguments.keys()
        if unknown := given.keys() - {*macros, *names}:
            raise UsageError(f"--set {min(unknown)}: {name} declares only {', '.join((*macros, *names))}.")
        if missing := [wanted for wanted in (*macros, *(names if grid else ())) if wanted not in given]:
            raise UsageError(f"{name} needs a value for {', '.join(missing)}. Add --set {missing[0]}=N.")
        values, arguments = ({key: given[key] for key in keys if key in given} for keys in (macros, names))
        if grid and block:
            return [declared.recipe(values, arguments, grid, block)]
        launches = [recording.launch for recording in inventory.recordings.get(kernel.identity.key, {}).values()]
        recipes = [
            declared.recipe(values, recorded, launch.grid, launch.block)
            for launch in launches
            if block in (None, launch.block)
            and arguments.items() <= (recorded := declared.arguments_of(launch)).items()
        ]
    except DeclinedError as error:
        raise PassSearchError(f"the parameters do not suit {name}: {error}. The manifest is unchanged.") from error
    if not recipes:
        raise UsageError(
            f"no recording of {name} shows such a launch. Give the application's own with --grid and --block, "
            "and each declared argument with --set."
        )
    return list({recipe.key: recipe for recipe in recipes}.values())
