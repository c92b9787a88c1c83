"""What each part of a winning recipe is worth."""

from passsearch.formats.recipe import Recipe
from passsearch.search.confirmation.shrink import TryAll
from passsearch.transforms.registry import recipe_of, steps_of


def contributions(winner: Recipe, try_all: TryAll) -> dict[str, float]:
    """For each part that a winner uses, its speed over its speed without that part."""
    steps = steps_of(winner)
    parts = [None if step.is_needed(winner.route) else step.PART or step.NAME for step in steps]

    def lacking(part: str) -> Recipe:
        kept = (step.plainest() if own == part else step for step, own in zip(steps, parts, strict=True))
        return recipe_of(winner.route, filter(None, kept))

    without = {part: recipe for part in filter(None, parts) if (recipe := lacking(part)) != winner}
    whole, *trials = try_all([winner, *without.values()])
    pairs = zip(without, trials, strict=True)
    return {name: round(whole.score / trial.score, 3) for name, trial in pairs if whole.score and trial.score}
