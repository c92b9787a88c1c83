"""Chooses a target's next recipes: known good ones first, then Optuna's samples and mutations of the best."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import optuna

from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial
from passsearch.search.leaders import Leaders
from passsearch.search.space import Space
from passsearch.search.strategies.advisor import Advisor
from passsearch.search.strategies.novelty import Novelty
from passsearch.search.strategies.seen_keys import SeenKeys
from passsearch.search.strategies.thrift import Thrift
from passsearch.transforms.choices import in_turns

_SAMPLED_SHARE = 0.15
# Optuna's cost and memory grow with a study, so a full one makes way for a new one that knows the leaders.
_STUDY_SIZE = 150
_ATTEMPTS = 40

# Each gives the odds of trying an invented recipe.
_Sieves = Sequence[Callable[[Recipe], float]]


class Proposer:
    def __init__(self, space: Space, first: Iterable[Recipe], seed: int, advisor: Advisor | None = None) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._space, self._mutations = space, space.mutations
        self._first, self._queue, self._advisor = iter(first), self._starts(), advisor
        self._chance = random.Random(seed)
        # The keys of recipes, and of their machine code.
        self._seen = SeenKeys()
        self._changes: dict[str, list[str]] = {}
        self._tried: Counter[str] = Counter()
        self._fresh: Counter[str] = Counter()
        self._asked: dict[str, tuple[optuna.Study, optuna.Trial]] = {}
        self._distributions: dict[str, optuna.distributions.BaseDistribution] = {
            name: optuna.distributions.CategoricalDistribution(range(size)) for name, size in space.sizes.items()
        }
        self._study: optuna.Study | None = None
        self._study_size = 0
        self.leaders, self._thrift = Leaders(), Thrift(space.summary, space.llvm or space.vendor)
        self._novelty = Novelty()
        self._sieves = self._thrift.odds, self._novelty.odds

    def ask(self) -> Recipe | None:
        # A likely repeat, and then large code, is better than ending the search.
        invented = (self._invent(self._sieves[:count]) for count in (2, 1, 0) for _ in range(_ATTEMPTS))
        for recipe in itertools.chain(self._first, iter(self._advised, None), self._queue, invented):
            if recipe and self._is_worth_trying(recipe):
                self._seen.add(recipe.key)
                return recipe
        return None

    def patience(self, recipe: Recipe) -> float:
        is_invented = recipe.key in self._changes or recipe.key in self._asked
        return self._thrift.patience(recipe) if is_invented else math.inf

    def tell(self, trial: Trial) -> None:
        self._seen.add(trial.recipe.key)
        self.leaders.add(trial)
        self._thrift.tell(trial)
        self._novelty.tell(trial)
        if self._advisor:
            self._advisor.tell(trial)
        changes = self._changes.pop(trial.recipe.key, [])
        self._tried.update(changes)
        if trial.score and self._seen.add(trial.cubin):
            self._fresh.update(changes)
        if asked := self._asked.pop(trial.recipe.key, None):
            asked[0].tell(asked[1], trial.score)

    def _starts(self) -> Iterator[Recipe]:
        """Those after the first turn take turns with recipes that build on the leaders."""
        yield from self._space.first_turn()
        for recipe in filter(self._is_worth_trying, in_turns(self._space.declared, self._space.starts())):
            yield recipe
            if invented := self._invent(self._sieves):
                yield invented

    def _advised(self) -> Recipe | None:
        return self._advisor.ask(self.leaders, self._is_worth_trying) if self._advisor else None

    def forget(self, recipe: Recipe) -> None:
        if self._advisor:
            self._advisor.forget(recipe)
        self._changes.pop(recipe.key, None)
        if asked := self._asked.pop(recipe.key, None):
            asked[0].tell(asked[1], state=optuna.trial.TrialState.FAIL)

    def _is_worth_trying(self, recipe: Recipe) -> bool:
        return recipe.key not in self._seen and self._space.fits(recipe)

    def _is_taken(self, recipe: Recipe, sieves: _Sieves) -> bool:
        return self._is_worth_trying(recipe) and all(self._chance.random() < odds(recipe) for odds in sieves)

    def _invent(self, sieves: _Sieves) -> Recipe | None:
        parents = self._thrift.parents(self.leaders.best())
        is_fresh = not parents or self._chance.random() < _SAMPLED_SHARE
        if is_fresh and self._space.llvm:
            return self._sample(sieves)
        recipe = self._space.vendor if is_fresh else parents[min(len(parents) - 1, int(self._chance.expovariate(0.5)))]
        count = self._chance.choice((1, 1, 2, 3))
        if not self._space.llvm:
            for _ in range(count):
                recipe = self._space.varied(recipe, self._chance)
            return recipe
        changes = [self._choose_change() for _ in range(count)]
        for change in changes:
            recipe = self._mutate(recipe, change)
        if not self._is_taken(recipe, sieves):
            return None
        if recipe.route == "llvm":
            self._changes[recipe.key] = changes
        return recipe

    def _sample(self, sieves: _Sieves) -> Recipe | None:
        if self._study is None or self._study_size >= _STUDY_SIZE:
            self._study, self._study_size = self._new_study(), 0
        self._study_size += 1
        asked = self._study.ask(self._distributions)
        recipe = self._space.recipe(asked.params)
        if not self._is_taken(recipe, sieves):
            self._study.tell(asked, state=optuna.trial.TrialState.FAIL)
            return None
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

    def _choose_change(self) -> str:
        """Changes that keep giving machine code already seen are made less often."""
        yields = {name: (self._fresh[name] + 1) / (self._tried[name] + 1) for name in self._mutations}
        weights = [mutation.weight * yields[name] ** 2 for name, mutation in self._mutations.items()]
        return self._chance.choices(list(self._mutations), weights)[0]

    def _mutate(self, recipe: Recipe, change: str) -> Recipe:
        if recipe.route == "llvm":
            return self._mutations[change].apply(recipe, self._chance)
        stays = recipe.route == "source" or self._chance.random() < 0.5
        return self._space.varied(recipe, self._chance) if stays else self._space.on_llvm(recipe)
