"""The combinations of a kernel's declared parameters that are worth trying, in the order to try them."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence

from passsearch.compile.source.parameters import ParameterisedKernel
from passsearch.compile.unit import UnitCode
from passsearch.errors import DeclinedError
from passsearch.formats.inventory import Kernel
from passsearch.formats.project.declarations import declaration_for
from passsearch.formats.project.parameters import Declaration
from passsearch.formats.recipe import Recipe
from passsearch.formats.recording import Launch
from passsearch.workspace import Workspace


def valid_combinations(declaration: Declaration, arguments: Mapping[str, int]) -> list[dict[str, int]]:
    """Those that meet the constraints and fit a GPU. Raises DeclinedError if none does."""
    valid = []
    refusals: Counter[str] = Counter()
    for combination in itertools.product(*map(dict.fromkeys, declaration.values.values())):
        values = dict(zip(declaration.values, combination, strict=True))
        try:
            declaration.launch(values, arguments)
            valid.append(values)
        except DeclinedError as error:
            refusals[str(error)] += 1
    if not valid:
        raise DeclinedError(f"no combination is valid; most often, {refusals.most_common(1)[0][0]}")
    return valid


def rank(candidates: Sequence[Recipe]) -> list[Recipe]:
    """The order of compiling. A key is a hash, so a search that is cut short has sampled the whole space evenly."""
    return sorted(candidates, key=lambda recipe: recipe.key)


def tilings(workspace: Workspace, kernel: Kernel, launch: Launch) -> list[Recipe]:
    """Empty for a kernel that declares nothing. Raises DeclinedError where a declaration cannot be used."""
    parameters = kernel.capture.parameters
    if not (parameters and declaration_for(kernel.code, parameters.declarations)):
        return []
    declared = ParameterisedKernel(UnitCode.load(workspace, kernel.capture), kernel.code)
    arguments = declared.arguments_of(launch)
    combinations = valid_combinations(declared.declaration, arguments)
    return rank([declared.recipe(values, arguments, launch.grid, launch.block) for values in combinations])
