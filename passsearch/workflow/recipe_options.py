"""A recipe as a user writes it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from passsearch.errors import UsageError
from passsearch.formats.document import describe
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.recipe import DEFAULT_PASSES, Recipe
from passsearch.transforms.registry import parse_step
from passsearch.transforms.transform import Transform
from passsearch.workflow.pinning_parameters import parameter_recipes


@dataclass(frozen=True, kw_only=True)
class RecipeOptions:
    """The options of `passsearch pin`; `values` is its `--set`. Options that do not fit together raise at once."""

    steps: Sequence[str] = ()
    passes: str | None = None
    no_alias: bool = False
    block: Sequence[int] | None = None
    min_blocks: int | None = None
    route: str | None = None
    values: Mapping[str, int] = field(default_factory=dict)
    grid: Sequence[int] | None = None
    shared_layout: str | None = None
    mlir: str = ""

    def __post_init__(self) -> None:
        if isinstance(self.steps, str):
            raise UsageError(f"steps is a list. Write [{self.steps!r}].")
        if self.values and (self.route or self.no_alias or self.passes is not None):
            raise UsageError(
                "--set compiles with the project's own compiler. Leave out --route, --passes and --no-alias."
            )
        if self.grid and not (self.values and self.block):
            raise UsageError("--grid names the launch that parameters are for. Add --set NAME=N and --block X,Y,Z.")
        if self.min_blocks is not None and not (self.block or any(step.NAME == "block" for step in _steps(self))):
            raise UsageError("--min-blocks needs the block that launches will have. Add --block X,Y,Z.")
        if self.shared_layout not in (None, "auto") or (self.shared_layout and not self.block):
            raise UsageError(
                "--shared-layout takes `auto`, and needs the block that launches will have: --block X,Y,Z."
            )
        if (self.shared_layout or self.mlir) and (self.values or self.route == "vendor"):
            raise UsageError("--shared-layout and --mlir need the LLVM route. Leave out --set and --route.")
        _recipe(self, self.route or "llvm")


def require_tolerance(options: RecipeOptions, rtol: float) -> None:
    if not rtol and (inexact := next((step for step in _steps(options) if not step.is_exact), None)):
        raise UsageError(f"--step {inexact.stored} changes results. Add --rtol X with the error that you accept.")


def recipes_for(
    options: RecipeOptions, inventory: Inventory, kernel: Kernel, is_llvm_open: Callable[[], bool]
) -> list[Recipe]:
    """One, but for parameters, which have a recipe for each launch."""
    wanted, steps = _recipe(options, options.route or "llvm"), _steps(options)
    if options.values:
        recipes = parameter_recipes(inventory, kernel, options.values, wanted.grid, wanted.block)
        return [recipe.replace(min_blocks=options.min_blocks, steps=[s.stored for s in steps]) for recipe in recipes]
    needs_ir = options.no_alias or options.mlir or options.passes is not None
    is_settled = options.route or needs_ir or any("vendor" not in step.ROUTES for step in steps)
    return [wanted if is_settled or is_llvm_open() else _recipe(options, "vendor")]


def _steps(options: RecipeOptions) -> list[Transform]:
    return list(map(parse_step, options.steps))


def _recipe(options: RecipeOptions, route: str) -> Recipe:
    steps = _steps(options)
    default = DEFAULT_PASSES if route == "llvm" and all(step.NAME != "passes" for step in steps) else ""
    fields: dict[str, Any] = {
        "route": route,
        "steps": [step.stored for step in steps],
        "passes": default if options.passes is None else options.passes,
        "no_alias": options.no_alias,
        "block": _extents(options.block),
        "grid": _extents(options.grid),
        "min_blocks": options.min_blocks,
        "mlir": options.mlir,
    }
    try:
        return Recipe.model_validate(fields)
    except ValidationError as error:
        raise UsageError(f"the recipe is not valid: {describe(error)}.") from error


def _extents(given: Sequence[int] | None) -> tuple[int, ...] | None:
    return (*given, 1, 1)[: max(3, len(given))] if given else None
