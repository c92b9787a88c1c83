"""The one search loop. Recipes are evaluated as they come, or those first that the model ranks best."""

import math
import time
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass
from typing import Any, NamedTuple

from passsearch.evaluate.appraisal import Appraisal
from passsearch.evaluate.builder import Built
from passsearch.evaluate.evaluator import Evaluator
from passsearch.evaluate.measurer import Opening
from passsearch.evaluate.replayed import ReplayEvaluator
from passsearch.evaluate.targets import Sample
from passsearch.formats.results.trials import Trial
from passsearch.model.forest import Forest, predicted_microseconds
from passsearch.search.shortlist import Shortlist
from passsearch.search.strategies.seen_keys import SeenKeys
from passsearch.search.strategies.strategy import Strategy

# Of a long kernel, on average: a slow candidate runs once, and a contender three times.
RUNS_PER_TRIAL = 1.5
# No sample is cheaper than timing a kernel shorter than this.
_LEAST_RANKED_MICROSECONDS = 500
# A long kernel's candidate that is predicted so many times slower than the leader is a gamble. After one, no other is
# timed for so many times its length.
_HOPELESS, _PAUSE = 3, 9


class Timing(NamedTuple):
    measured: float
    predicted: float


@dataclass(frozen=True)
class Ranking:
    sample: Sample
    forest: Forest | None
    # The best so far, for a kernel so long that a slow candidate is worth avoiding even if the GPU then waits.
    leader: Timing | None = None
    is_long: bool = False


def is_worth_ranking(original: Appraisal, opening: Opening, cores: int) -> bool:
    """Whether one GPU times the kernel more slowly than all the cores rank it."""
    if opening.microseconds < _LEAST_RANKED_MICROSECONDS or original.obstacle:
        return False
    return RUNS_PER_TRIAL * opening.microseconds / 1e6 > original.seconds / cores


class Search:
    def __init__(
        self, strategy: Strategy, evaluator: Evaluator, keep: Callable[[Trial], None] = lambda _: None
    ) -> None:
        self._strategy, self._evaluator, self._keep = strategy, evaluator, keep
        self._trials: set[futures.Future[Trial]] = set()

    def run(self, width: int, is_done: Callable[[], bool]) -> None:
        """It begins with `width` recipes in any case, and waits for all that it has begun."""
        while self.advance(width) is not None:
            width = 0 if is_done() else width

    def advance(self, width: int, seconds: float | None = None, is_gpu_free: bool = True) -> list[Trial] | None:
        """The trials that end first, within this time. None once the recipes have run out."""
        trials = self._next_trials(width, seconds, is_gpu_free)
        for trial in trials or ():
            self._strategy.tell(trial)
            self._keep(trial)
        return trials

    def _next_trials(self, width: int, seconds: float | None, is_gpu_free: bool) -> list[Trial] | None:
        if not is_gpu_free:
            time.sleep(seconds or 0)
            return []
        while len(self._trials) < width and (recipe := self._strategy.ask()):
            self._trials.add(self._evaluator.within(self._strategy.patience(recipe)).submit(recipe))
        if not self._trials:
            return None
        finished, self._trials = futures.wait(self._trials, seconds, futures.FIRST_COMPLETED)
        return [future.result() for future in finished]


class RankedSearch(Search):
    """Compiles ahead of the GPU. Where the GPU keeps up, it still times every candidate but a long kernel's worst.

    It first times the recipes whose keys are `awaited`, however busy the GPU is. A long kernel invents nothing
    meanwhile and leaves out the hopeless ones, so it empties that set once only those are left.
    """

    def __init__(
        self,
        strategy: Strategy,
        evaluator: ReplayEvaluator,
        keep: Callable[[Trial], None],
        ranking: Ranking,
        awaited: set[str],
    ) -> None:
        super().__init__(strategy, evaluator, keep)
        self._replay, self._ranking = evaluator, ranking
        self._awaited, self._unasked = awaited, set(awaited)
        self._building: set[futures.Future[Appraisal | Trial]] = set()
        self._shortlist: Shortlist[Built] = Shortlist()
        self._timed = SeenKeys()
        self._timing: futures.Future[Trial] | None = None
        self._predicted, self._leader, self._gambles_at = 0.0, ranking.leader, 0.0

    def _next_trials(self, width: int, seconds: float | None, is_gpu_free: bool) -> list[Trial] | None:
        if self._awaited and not self._ranking.is_long:
            return super()._next_trials(width, seconds, is_gpu_free)
        if not (self._unasked or self._building or self._trials or self._shortlist.has_any(self._bar)):
            self._awaited.clear()
        while len(self._building) < width and (self._unasked or not self._awaited):
            if not (recipe := self._strategy.ask()):
                self._unasked.clear()
                break
            self._unasked.discard(recipe.key)
            self._building.add(self._replay.appraise(recipe, self._ranking.sample))
        if is_gpu_free and self._timing not in self._trials:
            self._time_next()
        if not (self._building or self._trials):
            return super()._next_trials(width, seconds, is_gpu_free=False) if self._shortlist else None
        running: list[futures.Future[Any]] = [*self._building, *self._trials]
        futures.wait(running, seconds, futures.FIRST_COMPLETED)
        appraised, timed = {f for f in self._building if f.done()}, {f for f in self._trials if f.done()}
        self._building -= appraised
        self._trials -= timed
        if self._timing in timed:
            self._note(self._timing.result())
        results = [future.result() for future in appraised]
        for appraisal in (result for result in results if isinstance(result, Appraisal)):
            self._enter(appraisal)
        return [*(result for result in results if isinstance(result, Trial)), *(future.result() for future in timed)]

    @property
    def _bar(self) -> float:
        return _HOPELESS * self._leader.predicted if self._leader else math.inf

    def _time_next(self) -> None:
        may_gamble = not self._awaited and (not self._building or time.monotonic() >= self._gambles_at)
        if self._shortlist and (may_gamble or self._shortlist.has_any(self._bar)):
            self._predicted, built = self._shortlist.pop(below=self._bar)
            self._timed.add(built.code)
            self._timing = self._time(built)

    def _note(self, trial: Trial) -> None:
        if not (self._leader and trial.microseconds):
            return
        if trial.score and self._predicted and trial.microseconds < self._leader.measured:
            self._leader = Timing(trial.microseconds, self._predicted)
        elif self._predicted > self._bar:
            self._gambles_at = time.monotonic() + _PAUSE * trial.microseconds / 1e6

    def _enter(self, appraisal: Appraisal) -> None:
        built = appraisal.built
        if built.code in self._timed:
            # The measurer remembers its outcome.
            self._time(built)
            return
        # What the model cannot rank is timed first.
        predicted = predicted_microseconds(appraisal.features, self._ranking.forest) if appraisal.features else 0.0
        if dropped := self._shortlist.add(built.code, appraisal.features, predicted, built):
            self._strategy.forget(dropped.recipe)

    def _time(self, built: Built) -> futures.Future[Trial]:
        future = self._replay.time(built)
        self._trials.add(future)
        return future
