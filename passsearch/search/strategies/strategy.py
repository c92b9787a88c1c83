"""What a search asks of a strategy."""

from typing import Protocol

from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial


class Strategy(Protocol):
    def ask(self) -> Recipe | None:
        """None when nothing new comes to mind. It may be asked again before it is told."""

    def patience(self, recipe: Recipe) -> float:
        """The seconds that a stage of its compile is worth."""

    def tell(self, trial: Trial) -> None: ...

    def forget(self, recipe: Recipe) -> None:
        """For a recipe that was asked for and will not be timed."""
