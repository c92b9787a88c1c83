"""How a search's recipes reach the GPU: all of them as they come, or those first that the model ranks best."""

import time
from concurrent import futures
from dataclasses import dataclass
from typing import Any

from passsearch.formats.trials import Trial
from passsearch.model.forest import Forest, predicted_microseconds
from passsearch.search.appraisal import ORIGINAL, Appraisal
from passsearch.search.builder import Built
from passsearch.search.cluster.workers import Subject, Workers
from passsearch.search.judge import Opening
from passsearch.search.proposer import Proposer
from passsearch.search.shortlist import Shortlist
from passsearch.search.sieve import Sieve
from passsearch.search.targets import Sample

# Of a long kernel, on average: a slow candidate runs once, and a contender three times.
RUNS_PER_TRIAL = 1.5
# No sample is cheaper than timing a kernel shorter than this.
_LEAST_RANKED_MICROSECONDS = 500


@dataclass(frozen=True)
class Ranking:
    sample: Sample
    forest: Forest | None


def is_worth_ranking(workers: Workers, subject: Subject, sample: Sample, opening: Opening) -> bool:
    """Whether one GPU times the kernel more slowly than all the cores rank it."""
    if opening.microseconds < _LEAST_RANKED_MICROSECONDS:
        return False
    original = workers.appraise(subject, ORIGINAL, sample).result()
    timing = RUNS_PER_TRIAL * opening.microseconds / 1e6
    return (
        isinstance(original, Appraisal) and not original.obstacle and timing > original.seconds / workers.roster.cores
    )


class Line:
    def __init__(self, workers: Workers, subject: Subject, proposer: Proposer) -> None:
        self._workers, self._subject, self._proposer = workers, subject, proposer
        self._trials: set[futures.Future[Trial]] = set()

    def advance(self, width: int, seconds: float, is_gpu_free: bool) -> list[Trial] | None:
        """The trials that end first, within this time. None once the recipes have run out."""
        if not is_gpu_free:
            time.sleep(seconds)
            return []
        while len(self._trials) < width and (recipe := self._proposer.ask()):
            self._trials.add(self._workers.trial(self._subject, recipe))
        if not self._trials:
            return None
        finished, self._trials = futures.wait(self._trials, seconds, futures.FIRST_COMPLETED)
        return [future.result() for future in finished]


class RankedLine(Line):
    """Compiles ahead of the GPU. Where the GPU keeps up, it still times every candidate."""

    def __init__(self, workers: Workers, subject: Subject, proposer: Proposer, ranking: Ranking) -> None:
        super().__init__(workers, subject, proposer)
        self._ranking = ranking
        self._building: set[futures.Future[Appraisal | Trial]] = set()
        self._shortlist: Shortlist[Built] = Shortlist()
        self._timed = Sieve()
        self._timing: futures.Future[Trial] | None = None

    def advance(self, width: int, seconds: float, is_gpu_free: bool) -> list[Trial] | None:
        while len(self._building) < width and (recipe := self._proposer.ask()):
            self._building.add(self._workers.appraise(self._subject, recipe, self._ranking.sample))
        if is_gpu_free and self._timing not in self._trials and self._shortlist:
            built = self._shortlist.pop()
            self._timed.add(built.code)
            self._timing = self._time(built)
        if not (self._building or self._trials):
            return super().advance(width, seconds, is_gpu_free=False) if self._shortlist else None
        running: list[futures.Future[Any]] = [*self._building, *self._trials]
        futures.wait(running, seconds, futures.FIRST_COMPLETED)
        appraised, timed = {f for f in self._building if f.done()}, {f for f in self._trials if f.done()}
        self._building -= appraised
        self._trials -= timed
        results = [future.result() for future in appraised]
        for appraisal in (result for result in results if isinstance(result, Appraisal)):
            self._enter(appraisal)
        return [*(result for result in results if isinstance(result, Trial)), *(future.result() for future in timed)]

    def _enter(self, appraisal: Appraisal) -> None:
        built = appraisal.built
        if built.code in self._timed:
            # The judge remembers its outcome.
            self._time(built)
            return
        # What the model cannot rank is timed first.
        predicted = predicted_microseconds(appraisal.features, self._ranking.forest) if appraisal.features else 0.0
        if dropped := self._shortlist.add(built.code, appraisal.features, predicted, built):
            self._proposer.forget(dropped.recipe)

    def _time(self, built: Built) -> futures.Future[Trial]:
        future = self._workers.time(self._subject, built)
        self._trials.add(future)
        return future
