"""Facts that held in every launch of the recorded runs, where the few recordings may agree by chance."""

from collections.abc import Iterable

from passsearch.evaluate.targets import Target
from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial
from passsearch.guard.admission import launched
from passsearch.search.leaders import Leaders
from passsearch.transforms.registry import recipe_of, steps_of
from passsearch.transforms.transform import Transform

_STEADIED, _STEADY = 4, 2


def is_steady(recipe: Recipe, target: Target) -> bool:
    return all(_always_held(step, target) for step in steps_of(recipe))


def steady_leaders(trials: Iterable[Trial], leaders: Leaders, target: Target) -> list[Trial]:
    """The leaders without their other facts, whose scores are thus only hopes; then the best that had none."""
    if all(is_steady(trial.recipe, target) for trial in leaders.best()[:1]):
        return []
    steadied = (trial.replace(recipe=_steadied(trial.recipe, target)) for trial in leaders.best())
    distinct = {trial.recipe.key: trial for trial in steadied if is_steady(trial.recipe, target)}
    tried = Leaders(trial for trial in trials if trial.score and is_steady(trial.recipe, target))
    return [*list(distinct.values())[:_STEADIED], *tried.best()[:_STEADY]]


def _steadied(recipe: Recipe, target: Target) -> Recipe:
    kept = (step for step in steps_of(recipe) if step.is_needed(recipe.route) or _always_held(step, target))
    return recipe_of(recipe.route, kept)


def _always_held(step: Transform, target: Target) -> bool:
    """A number lies between the bits that it always had and those that it ever had, and divides as the latter do."""
    conditions = [condition for condition in step.conditions() if not condition.ASKS_THE_DRIVER]
    return all(
        (always.grid == ever.grid or launched(step.launch_maps(), ever))
        and all(condition.admits(always) and condition.admits(ever) for condition in conditions)
        for always, ever in target.bit_bounds
    )
