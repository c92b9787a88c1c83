"""The one way to learn what a recipe is worth."""

from collections.abc import Sequence
from concurrent.futures import Future

from passsearch.formats.manifest import Variant
from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial


class Uneven(str):
    """Why a recipe is no win, where a narrower one would leave the launches that it slows to the original."""

    narrower: Recipe


class Evaluator:
    """Of one target's recipes. Many threads may call it. A recipe's failure is a trial, and never an exception."""

    def submit(self, recipe: Recipe, is_thorough: bool = False, rtol: float | None = None) -> Future[Trial]:
        """A thorough trial is timed with care, and checked on every perturbed input even if it is slow."""
        raise NotImplementedError

    def within(self, seconds: float) -> "Evaluator":
        """One that may give up a stage of a compile after so long."""
        return self

    def confirm(self, recipe: Recipe) -> Variant | str:
        """The recipe in its whole unit, on every recording. Returns its variant, or why it is no win."""
        raise NotImplementedError

    def try_all(self, recipes: Sequence[Recipe], is_thorough: bool = False, rtol: float | None = None) -> list[Trial]:
        return [future.result() for future in [self.submit(recipe, is_thorough, rtol) for recipe in recipes]]

    def try_thoroughly(self, recipes: Sequence[Recipe]) -> list[Trial]:
        return self.try_all(recipes, is_thorough=True)
