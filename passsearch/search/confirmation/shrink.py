"""Reduces a winner to its shortest recipe of equal speed, so that the manifest shows what mattered."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial
from passsearch.transforms.registry import recipe_of, steps_of
from passsearch.transforms.transform import Transform

Cut = Callable[[Recipe], Recipe]
TryAll = Callable[[Sequence[Recipe]], list[Trial]]

_EQUAL_SPEED = 0.99


def shrink(winner: Recipe, try_all: TryAll) -> Trial:
    """Tries every cut alone, then as many of the harmless ones together as stay harmless."""
    possible = cuts(winner)
    best, *alone = try_all([winner, *(cut(winner) for cut in possible)])
    reference = best

    def is_equal(trial: Trial) -> bool:
        return trial.score > 0 and (trial.cubin == reference.cubin or trial.score >= _EQUAL_SPEED * reference.score)

    # Cuts that leave the machine code as it is are the likeliest to combine.
    harmless = [(trial.cubin != reference.cubin, order) for order, trial in enumerate(alone) if is_equal(trial)]
    steps = [winner]
    for _, order in sorted(harmless):
        steps.append(possible[order](steps[-1]))
    return next((trial for trial in reversed(try_all(steps[1:])) if is_equal(trial)), best)


def cuts(recipe: Recipe) -> list[Cut]:
    def cutting(target: Transform, cut: Callable[[Any], Transform | None], current: Recipe) -> Recipe:
        """A step that cannot repeat may have been cut before, and is then known by its name."""
        steps = ((step, step == target if target.REPEATS else step.NAME == target.NAME) for step in steps_of(current))
        return recipe_of(current.route, filter(None, (cut(step) if is_meant else step for step, is_meant in steps)))

    optional = (step for step in steps_of(recipe) if not step.is_needed(recipe.route))
    return [partial(cutting, step, cut) for step in optional for cut in step.cuts()]
