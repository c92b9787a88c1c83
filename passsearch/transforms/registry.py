"""Finds the transforms: those in this folder, and those of the entry-point group `passsearch.transforms`."""

import importlib
import math
import pkgutil
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any, Self, TypeGuard, get_args, get_origin

from pydantic import BaseModel, ValidationError

from passsearch import transforms
from passsearch.analysis.summary import KernelSummary
from passsearch.errors import DeclinedError, UsageError, shortened, warn
from passsearch.formats.document import Dim3, describe
from passsearch.formats.named import NAME_PATTERN, Named
from passsearch.formats.recipe import Recipe, Route
from passsearch.formats.recording import Launch
from passsearch.guard.launch_maps import LaunchMap, mapped_block
from passsearch.memo import Memo
from passsearch.plugins import load_plugins
from passsearch.transforms.choices import Generality
from passsearch.transforms.transform import Transform

# A value may hold commas, as a pipeline does.
_NEXT_OPTION = re.compile(r",(?=[\w.-]++=)")
_STEPS: Memo[tuple[Transform, ...]] = Memo(1024)


class Unknown(Transform):
    """A stored step that no transform here takes. It can be shown, but not compiled."""

    NAME = "unknown"
    step: Named
    reason: str

    @property
    def stored(self) -> Named:
        return self.step

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        return [f"Cannot be built here: {step.reason}." for step in steps]


@cache
def all_transforms() -> dict[str, type[Transform]]:
    """By name."""
    modules = [
        importlib.import_module(f"{transforms.__name__}.{m.name}") for m in pkgutil.iter_modules(transforms.__path__)
    ]
    own = (value for module in modules for value in vars(module).values() if _is_transform(value))
    found = {transform.NAME: transform for transform in own}
    for entry, plugin in load_plugins().items():
        if not _is_transform(plugin):
            warn(f"the transform {entry} is left out: it is no subclass of Transform with a valid NAME and a SUMMARY.")
        elif found.setdefault(plugin.NAME, plugin) is not plugin:
            warn(f"the transform {entry} is left out: the name {plugin.NAME} is taken.")
    return dict(sorted(found.items()))


def _is_transform(value: object) -> TypeGuard[type[Transform]]:
    if not (isinstance(value, type) and issubclass(value, Transform) and hasattr(value, "SUMMARY")):
        return False
    return bool(re.fullmatch(NAME_PATTERN, str(vars(value).get("NAME", ""))))


@lru_cache(4096)
def transform_of(step: Named) -> Transform:
    if not (kind := all_transforms().get(step.name)):
        reason = f"its step {step.name} is not known; upgrade passsearch, or install the package that adds it"
        return Unknown(step=step, reason=reason)
    try:
        return kind.model_validate(step.options)
    except ValidationError as error:
        return Unknown(step=step, reason=f"its step {step.name} is not valid here: {describe(error)}")


def steps_of(recipe: Recipe) -> list[Transform]:
    """In the recipe's order, with the implied ones."""

    def find() -> tuple[Transform, ...]:
        steps = list(map(transform_of, recipe.all_steps))
        implied = (kind for kind in all_transforms().values() if kind.IS_IMPLIED and recipe.route in kind.ROUTES)
        return (*(kind() for kind in implied if not any(isinstance(step, kind) for step in steps)), *steps)

    # Its text is quicker to make than its key.
    return list(_STEPS.get(recipe.model_dump_json(), find))


def applicable_steps(recipe: Recipe) -> list[Transform]:
    """In the order in which they apply. Raises DeclinedError where one cannot."""
    steps = steps_of(recipe)
    for step in steps:
        if isinstance(step, Unknown):
            raise DeclinedError(step.reason)
        if recipe.route not in step.ROUTES:
            raise DeclinedError(f"the step {step.NAME} needs the {' or '.join(step.ROUTES)} route")
        if not step.REPEATS and sum(other.NAME == step.NAME for other in steps) > 1:
            raise DeclinedError(f"the step {step.NAME} is given twice")
    return _in_order(steps)


def _in_order(steps: Iterable[Transform]) -> list[Transform]:
    return sorted(steps, key=lambda step: step.STAGE)


def recipe_of(route: Route, steps: Iterable[Transform]) -> Recipe:
    return Recipe.of(route, (step.stored for step in _in_order(steps)))


def by_transform(steps: Iterable[Transform]) -> dict[type[Transform], list[Transform]]:
    groups = defaultdict(list)
    for step in steps:
        groups[type(step)].append(step)
    return groups


def launch_maps(recipe: Recipe) -> list[LaunchMap]:
    return [launch_map for step in _in_order(steps_of(recipe)) for launch_map in step.launch_maps()]


def launched_block(recipe: Recipe) -> Dim3 | None:
    return recipe.block and mapped_block(launch_maps(recipe), recipe.block)


def generality(recipe: Recipe) -> Generality:
    return min((step.GENERALITY for step in steps_of(recipe)), default=Generality.ALL_SIZES)


def growth(recipe: Recipe) -> float:
    return math.prod(step.growth for step in steps_of(recipe))


def narrowed(
    recipe: Recipe, summary: KernelSummary, faster: Sequence[Launch], slower: Sequence[Launch]
) -> Recipe | None:
    """With a step that leaves the slower launches to the original, if one can."""
    kinds = (kind for kind in all_transforms().values() if recipe.route in kind.ROUTES)
    if not (step := next(filter(None, (kind.parting(summary, faster, slower) for kind in kinds)), None)):
        return None
    return recipe_of(recipe.route, (*(own for own in steps_of(recipe) if step.REPEATS or own.NAME != step.NAME), step))


def is_exact(recipe: Recipe) -> bool:
    return all(step.is_exact for step in steps_of(recipe))


def parse_step(text: str) -> Transform:
    """NAME[:KEY=VALUE,...], as `Named` prints it."""
    name, _, listed = text.partition(":")
    if not (kind := all_transforms().get(name.strip())):
        raise UsageError(f"--step {shortened(name)!r} is not a transform. There are {', '.join(all_transforms())}.")
    options: dict[str, Any] = {}
    for option in _NEXT_OPTION.split(listed) if listed else ():
        key, equals, value = option.partition("=")
        if not equals or (path := key.strip().replace("-", "_").split("."))[0] not in kind.model_fields:
            known = ", ".join(field.replace("_", "-") for field in kind.model_fields) or "none"
            raise UsageError(f"--step {name}: {shortened(option)!r} is not KEY=VALUE with one of its options: {known}.")
        if not _assign(options, kind, path, value):
            raise UsageError(f"--step {name}: {shortened(key)} is given twice.")
    try:
        return kind.model_validate(options)
    except ValidationError as error:
        raise UsageError(f"--step {name} is not valid: {describe(error)}.") from error


def _assign(options: dict[str, Any], model: Any, path: list[str], value: str) -> bool:
    field = getattr(model, "model_fields", {}).get(path[0])
    types = (field.annotation, *get_args(field.annotation)) if field else ()
    if path[1:]:
        nested = next((of for of in types if isinstance(of, type) and issubclass(of, BaseModel)), None)
        return isinstance(inner := options.setdefault(path[0], {}), dict) and _assign(inner, nested, path[1:], value)
    is_new, parts = path[0] not in options, value.split("x") if any(get_origin(of) is tuple for of in types) else None
    # Pydantic reads text as any type but a choice among numbers.
    is_number = re.fullmatch(r"-?\d{1,20}", value) and str not in types
    options[path[0]] = list(filter(None, parts)) if parts is not None else int(value) if is_number else value
    return is_new
