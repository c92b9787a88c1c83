"""Tries retrieved skills in rounds: three sets on top of the best recipe so far, beside that recipe as the control."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field

from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial
from passsearch.search.leaders import Leaders
from passsearch.search.space import Space
from passsearch.skills.selector import Brief, pick_set, reward

_SETS = 3
_DRAWS = 12
# The skills' share of the proposals halves after this many of their trials without a gain.
_HALF_LIFE = 12
_FIRST_SHARE = 0.5
_GAIN = 1.01
_DOUBT = 2.0

# The skills that could be picked, the sets that were (the control first), and their rewards.
Round = tuple[list[str], list[list[str]], list[float]]


@dataclass
class _OpenRound:
    offered: list[str]
    control: str
    sets: dict[str, tuple[str, ...]] = field(default_factory=dict)


class Advisor:
    def __init__(self, brief: Brief, space: Space, seed: int) -> None:
        self._space, self._logits, self._chance = space, brief.logits, random.Random(seed)
        self._changes = {skill.id: skill.change for skill, _ in brief.retrieved if skill.change}
        self._informed = next(space.starts())
        self._queue: list[Recipe] = [self._informed]
        self._open: list[_OpenRound] = []
        self._scores: dict[str, float] = {}
        self._best, self._since_gain = 0.0, 0
        self.rounds: list[Round] = []

    def ask(self, leaders: Leaders, is_new: Callable[[Recipe], bool]) -> Recipe | None:
        """None where it is the other proposals' turn."""
        share = _FIRST_SHARE / (1 + self._since_gain / _HALF_LIFE)
        # A round takes several turns.
        if not self._queue and self._changes and self._chance.random() < share / (share + _SETS * (1 - share)):
            self._open_round(leaders, is_new)
        return self._queue.pop(0) if self._queue else None

    def tell(self, trial: Trial) -> None:
        key = trial.recipe.key
        if trial.score > _GAIN * self._best:
            self._best, self._since_gain = trial.score, 0
        waiting = [opened for opened in self._open if key == opened.control or key in opened.sets]
        if waiting or trial.recipe == self._informed:
            self._scores[key] = trial.score
        self._close(waiting)

    def forget(self, recipe: Recipe) -> None:
        """A set that will not be timed leaves its round."""
        for opened in self._open:
            opened.sets.pop(recipe.key, None)
        if recipe == self._informed:
            self._scores[recipe.key] = 0.0
        self._close(list(self._open))

    def _close(self, rounds: list[_OpenRound]) -> None:
        for opened in rounds:
            keys = [opened.control, *opened.sets]
            if all(key in self._scores for key in keys):
                self._open.remove(opened)
                control = self._scores[opened.control] or 1.0
                rewards = [reward(self._scores[key] / control) for key in keys]
                self.rounds.append((opened.offered, [[], *map(list, opened.sets.values())], rewards))
                for picked, earned in zip(opened.sets.values(), rewards[1:], strict=True):
                    self._reconsider(picked, earned)

    def _reconsider(self, picked: tuple[str, ...], earned: float) -> None:
        """What did not help this kernel is unlikely to help it on top of the next leader."""
        for name in picked if earned < _GAIN else ():
            self._logits[name] -= _DOUBT / len(picked)

    def _open_round(self, leaders: Leaders, is_new: Callable[[Recipe], bool]) -> None:
        base = self._informed
        leader = next((trial for trial in leaders.best() if trial.recipe.route == base.route), None)
        # Until something clearly beats it, the recipe that knows every fact is the better one to build on.
        if leader and leader.score > _GAIN * self._scores.get(base.key, math.inf):
            base = leader.recipe
            self._scores[base.key] = leader.score
        alone = {name: self._space.adopting([change], base) for name, change in self._changes.items()}
        logits = {name: self._logits[name] for name, recipe in alone.items() if is_new(recipe)}
        opened = _OpenRound(list(logits), base.key)
        for _ in range(_DRAWS if logits else 0):
            picked = pick_set(logits, self._chance)
            # The first pick is applied last, so that it prevails.
            recipe = self._space.adopting((self._changes[name] for name in reversed(picked)), base)
            if len(opened.sets) < _SETS and recipe.key not in opened.sets and is_new(recipe):
                opened.sets[recipe.key] = picked
                self._queue.append(recipe)
        self._since_gain += _SETS
        if opened.sets:
            self._open.append(opened)
