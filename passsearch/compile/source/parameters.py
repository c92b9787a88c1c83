"""The source route: recipes that set a kernel's declared parameters, and their variants."""

import math
import re
from collections.abc import Mapping

from passsearch.compile.source.recompile import recompile
from passsearch.compile.source.splice import source_fragment, static_shared_bytes
from passsearch.compile.splice import WAITING, Fragment, finished
from passsearch.compile.unit import UnitCode
from passsearch.errors import DeclinedError
from passsearch.formats.capture import CapturedKernel
from passsearch.formats.document import Dim3
from passsearch.formats.guard import MAX_SHARED_BYTES, FixedInteger, IntegerArgument
from passsearch.formats.project.declarations import declaration_for
from passsearch.formats.recipe import Recipe
from passsearch.formats.recording import Launch
from passsearch.transforms.registry import steps_of
from passsearch.transforms.transform import Stage
from passsearch.workspace import SETTINGS_NAME

_NOT_AN_INTEGER = re.compile(r"\.(?:f\d+|ptr)\b|\[")


class ParameterisedKernel:
    """Raises DeclinedError, with the reason, for a kernel whose parameters cannot be set."""

    def __init__(self, unit: UnitCode, kernel: CapturedKernel) -> None:
        self._unit, self._mangled, self._parameters = unit, kernel.mangled, unit.parameters
        if not (declaration := declaration_for(kernel, unit.parameters.declarations)):
            raise DeclinedError(f"{SETTINGS_NAME} declares no parameters for the kernel")
        source = next((saved for saved in unit.parameters.sources if saved.macros == declaration.macros), None)
        if source is None:
            raise DeclinedError("its parameters were declared after the capture; rebuild through the wrapper")
        if source.text is None:
            raise DeclinedError(source.declined)
        self.declaration, self._text = declaration, unit.sources[source.text]
        self.arguments = {name: self._argument(name, position) for name, position in declaration.arguments.items()}

    def arguments_of(self, launch: Launch) -> dict[str, int]:
        return {name: launch.integer(place.slot, place.size, signed=True) for name, place in self.arguments.items()}

    def recipe(self, values: Mapping[str, int], arguments: Mapping[str, int], grid: Dim3, block: Dim3) -> Recipe:
        """For the application's launches that have this grid and block, and these arguments."""
        launch = self.declaration.launch(values, arguments)
        places = sorted(self.arguments.items(), key=lambda named: named[1].slot)
        for name, place in places:
            if not -(half := 1 << 8 * place.size - 1) <= arguments[name] < half:
                raise DeclinedError(f"{arguments[name]} does not fit the argument {name}")
        scalars = tuple(FixedInteger(**dict(place), value=arguments[name]) for name, place in places)
        return Recipe(route="source", parameters=dict(values), scalars=scalars, grid=grid, block=block, launch=launch)

    def compile(self, recipe: Recipe, seconds: float) -> tuple[Fragment, bool]:
        """Also returns whether its blocks may wait for one another."""
        assert recipe.launch and recipe.grid
        self._check_declared(recipe)
        unit, launch = self._unit.ptx, recipe.launch
        compiled = recompile(self._parameters, self._text, recipe.parameters, seconds)
        fragment = source_fragment(unit, compiled, self._mangled, recipe.key)
        # nvlink, which the wrapper never sees, fails if a callee needs more registers than the new block allows.
        if self._unit.relocatable and any(item.kind == "func" and item.is_definition for item in fragment.items):
            raise DeclinedError("under separate compilation, the kernel's functions must all be inlined")
        if fragment.has_dynamic_array(unit) and self.declaration.shared_bytes is None:
            raise DeclinedError(f"the kernel uses dynamic shared memory, and {SETTINGS_NAME} gives no shared-bytes")
        if (shared := static_shared_bytes(fragment) + launch.shared_bytes) > MAX_SHARED_BYTES:
            raise DeclinedError(f"a block needs {shared} bytes of shared memory, and can have {MAX_SHARED_BYTES}")
        waits = any(WAITING.search(symbol.text) for symbol in (*unit.reached([self._mangled]), *fragment.items))
        # With no more blocks and no lower occupancy, all are resident together wherever the original's are.
        if waits and math.prod(launch.grid) > math.prod(recipe.grid):
            raise DeclinedError("the kernel's blocks may wait for one another, so its grid may not grow")
        # The bound on the block makes ptxas keep to the registers that such a block can have.
        bounds = [step.stored for step in steps_of(recipe) if step.STAGE == Stage.PTX]
        bounded = Recipe(route="vendor", block=launch.block, steps=tuple(bounds))
        original = compiled.symbols[self._mangled]
        return finished(fragment, self._unit, original, bounded, allows_register_bounds=True), waits

    def _check_declared(self, recipe: Recipe) -> None:
        """A recipe from a manifest or an earlier search may have been made under another declaration."""
        assert recipe.grid and recipe.block
        fixed = {scalar.slot: scalar.value for scalar in recipe.scalars}
        arguments = {name: fixed.get(place.slot, 0) for name, place in self.arguments.items()}
        try:
            declared = self.recipe(recipe.parameters, arguments, recipe.grid, recipe.block)
        except DeclinedError as error:
            raise DeclinedError(f"by {SETTINGS_NAME}, {error}") from error
        if (declared.scalars, declared.launch) != (recipe.scalars, recipe.launch):
            raise DeclinedError(f"{SETTINGS_NAME} now gives these parameters another launch, or other arguments")

    def _argument(self, name: str, position: int) -> IntegerArgument:
        entry, place = self._unit.ptx.symbols[self._mangled], f"parameters.arguments.{name} in {SETTINGS_NAME}"
        if position >= len(entry.parameters):
            raise DeclinedError(f"{place} is {position}, but the kernel's last argument is {len(entry.parameters) - 1}")
        if _NOT_AN_INTEGER.search(entry.split_entry()[0].partition("(")[2].split(",")[position]):
            raise DeclinedError(f"{place} is {position}, which is no integer; arguments are counted from 0")
        return IntegerArgument.model_validate({"parameter": position, "size": entry.parameters[position].size})
