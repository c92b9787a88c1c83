"""Chooses a target's next recipes: known good ones first, then Optuna's samples and mutations of the best."""

import itertools
import random
from collections.abc import Iterable

import optuna

from passsearch.formats.recipe import Recipe
from passsearch.formats.trials import Trial
from passsearch.search.leaders import Leaders
from passsearch.search.pipelines import mutate_pipeline
from passsearch.search.space import Space, changed

_SAMPLED_SHARE = 0.25
_PIPELINE_SHARE = 0.3
# Optuna's cost and memory grow with a study, so a full one makes way for a new one that knows the leaders.
_STUDY_SIZE = 150
_ATTEMPTS = 40
# How often each choice is the one that a mutation changes.
_WEIGHTS = {"shape": 6, "unroll": 6, "bounds": 5, "coarsen": 4, "scalars": 2, "passes": 2}


class Proposer:
    def __init__(self, space: Space, first: Iterable[Recipe], seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._space = space
        self._queue = itertools.chain(first, space.starts())
        self._chance = random.Random(seed)
        self._seen: set[str] = set()
        self._asked: dict[str, tuple[optuna.Study, optuna.Trial]] = {}
        self._distributions: dict[str, optuna.distributions.BaseDistribution] = {
            name: optuna.distributions.CategoricalDistribution(range(len(values)))
            for name, values in space.choices.items()
        }
        self._study: optuna.Study | None = None
        self._study_size = 0
        self.leaders = Leaders()

    def ask(self) -> Recipe | None:
        """None when nothing new comes to mind."""
        for recipe in itertools.chain(self._queue, (self._invent() for _ in range(_ATTEMPTS))):
            if recipe.key not in self._seen:
                self._seen.add(recipe.key)
                return recipe
        return None

    def tell(self, trial: Trial) -> None:
        self._seen.add(trial.recipe.key)
        self.leaders.add(trial)
        if asked := self._asked.pop(trial.recipe.key, None):
            asked[0].tell(asked[1], trial.score)

    def _invent(self) -> Recipe:
        best = self.leaders.best()
        if not self._space.llvm:
            return changed(self._space.vendor, self._chance.choice(self._space.bounds))
        if not best or self._chance.random() < _SAMPLED_SHARE:
            return self._sample()
        recipe = best[min(len(best) - 1, int(self._chance.expovariate(0.5)))].recipe
        for _ in range(self._chance.choice((1, 1, 2, 3))):
            recipe = self._mutate(recipe)
        return recipe

    def _sample(self) -> Recipe:
        if self._study is None or self._study_size >= _STUDY_SIZE:
            self._study, self._study_size = self._new_study(), 0
        self._study_size += 1
        asked = self._study.ask(self._distributions)
        recipe = self._space.recipe(asked.params)
        if recipe.key in self._seen:
            self._study.tell(asked, state=optuna.trial.TrialState.FAIL)
        else:
            self._asked[recipe.key] = self._study, asked
        return recipe

    def _new_study(self) -> optuna.Study:
        sampler = optuna.samplers.TPESampler(seed=self._chance.getrandbits(32), n_startup_trials=8)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for trial in self.leaders.best():
            if trial.recipe.route == "llvm":
                picks = self._space.picks(trial.recipe)
                study.add_trial(
                    optuna.trial.create_trial(params=picks, distributions=self._distributions, value=trial.score)
                )
        return study

    def _mutate(self, recipe: Recipe) -> Recipe:
        chance, space = self._chance, self._space
        if recipe.route == "vendor":
            if chance.random() < 0.5:
                return changed(recipe, chance.choice(space.bounds))
            return space.recipe({}).replace(min_blocks=recipe.min_blocks, max_registers=recipe.max_registers)
        if chance.random() < _PIPELINE_SHARE:
            return recipe.replace(passes=mutate_pipeline(recipe.passes, chance))
        if len(recipe.scalars) > 1 and chance.random() < 0.05:
            dropped = chance.choice(recipe.scalars)
            return recipe.replace(scalars=[scalar for scalar in recipe.scalars if scalar != dropped])
        names = list(space.choices)
        name = chance.choices(names, [_WEIGHTS.get(name, 1) for name in names])[0]
        return changed(recipe, chance.choice(space.choices[name]))
