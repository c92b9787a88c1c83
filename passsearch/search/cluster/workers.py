"""Calls a roster's actors, and goes to another when one is lost."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from passsearch.errors import PassSearchError
from passsearch.formats.manifest import Evidence
from passsearch.formats.recipe import Recipe
from passsearch.formats.trials import Trial
from passsearch.ir.summary import KernelSummary
from passsearch.search.appraisal import Appraisal
from passsearch.search.builder import Built, Traits
from passsearch.search.cluster.roster import Member, Roster
from passsearch.search.judge import Opening
from passsearch.search.targets import Sample, Target

_REST_SECONDS = 3.0
# Long enough for Ray to restart an actor.
_GIVE_UP_SECONDS = 60.0
_CALLS_PER_CORE = 4


@dataclass(frozen=True)
class Subject:
    """A target, with what its judges and builders must be told."""

    target: Target
    summary: KernelSummary
    compile_seconds: float


class Workers:
    """One for each process. Many threads may call it."""

    def __init__(self, roster: Roster) -> None:
        self.roster = roster
        self._threads = ThreadPoolExecutor(_CALLS_PER_CORE * roster.cores + len(roster.judges))
        self._lock = threading.Lock()
        self._calls: Counter[int] = Counter()
        self._resting_until: dict[int, float] = {}
        self._given_up: set[str] = set()
        self._closed = threading.Event()

    def close(self) -> None:
        self._closed.set()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def gpu_name(self, target: Target) -> str:
        """Empty if no GPU has the target's architecture."""
        return next((judge.name for judge in self._judges(target)), "")

    def traits(self, target: Target) -> Traits:
        traits: Traits = self._ask_builder("traits", target.kernel.identity.key, target.samples[0].recording.launch)
        return traits

    def open(self, target: Target, summary: KernelSummary) -> Opening:
        opening: Opening = self._ask_judge(target, "open", summary)
        return opening

    def build(self, target: Target, recipe: Recipe, seconds: float, in_whole_unit: bool = False) -> Built | Trial:
        built: Built | Trial = self._ask_builder("build", target.kernel.identity.key, recipe, seconds, in_whole_unit)
        return built

    def trial(
        self, subject: Subject, recipe: Recipe, is_thorough: bool = False, rtol: float | None = None
    ) -> Future[Trial]:
        """Each trial waits in a thread of its own, so compiling overlaps with timing."""

        def run() -> Trial:
            built = self.build(subject.target, recipe, subject.compile_seconds)
            return built if isinstance(built, Trial) else self._judge(subject, built, is_thorough, rtol)

        return self._threads.submit(run)

    def appraise(self, subject: Subject, recipe: Recipe, sample: Sample) -> Future[Appraisal | Trial]:
        """The first half of a trial, with what the performance model needs. `time` is the second."""
        key = subject.target.kernel.identity.key
        return self._threads.submit(self._ask_builder, "appraise", key, recipe, subject.compile_seconds, sample)

    def time(self, subject: Subject, built: Built) -> Future[Trial]:
        return self._threads.submit(self._judge, subject, built, False, None)

    def try_all(
        self, subject: Subject, recipes: Sequence[Recipe], is_thorough: bool = False, rtol: float | None = None
    ) -> list[Trial]:
        return [future.result() for future in [self.trial(subject, recipe, is_thorough, rtol) for recipe in recipes]]

    def confirm(self, subject: Subject, built: Built) -> Evidence | str:
        evidence: Evidence | str = self._ask_judge(subject.target, "confirm", subject.summary, built)
        return evidence

    def _judge(self, subject: Subject, built: Built, is_thorough: bool, rtol: float | None) -> Trial:
        trial: Trial = self._ask_judge(subject.target, "trial", subject.summary, built, is_thorough, rtol)
        return trial

    def _judges(self, target: Target) -> list[Member]:
        return [self.roster.judges[seat] for seat in self.roster.seats[target.key]]

    def _ask_builder(self, method: str, *arguments: Any) -> Any:
        def least_busy(members: Sequence[Member]) -> Member:
            return min(members, key=lambda member: (self._calls[id(member)] + random.random()) / member.cores)

        return self._ask(self.roster.builders, least_busy, "compile", method, arguments)

    def _ask_judge(self, target: Target, method: str, *arguments: Any) -> Any:
        job = f"time {target.kernel.identity.arch} code"
        return self._ask(self._judges(target), lambda members: members[0], job, method, (target.key, *arguments))

    def _ask(
        self,
        members: Sequence[Member],
        choose: Callable[[Sequence[Member]], Member],
        job: str,
        method: str,
        arguments: tuple[Any, ...],
    ) -> Any:
        import ray

        first_failure = None
        while not (self._closed.is_set() or job in self._given_up):
            with self._lock:
                now = time.monotonic()
                awake = [member for member in members if self._resting_until.get(id(member), 0) <= now]
                member = choose(awake or members)
                self._calls[id(member)] += 1
            try:
                return ray.get(getattr(member.actor, method).remote(*arguments))
            except ray.exceptions.RayError as error:
                cause = error.cause if isinstance(error, ray.exceptions.RayTaskError) else error
                if not isinstance(cause, ray.exceptions.RayError):
                    raise cause from None
                now = time.monotonic()
                self._resting_until[id(member)], first_failure = now + _REST_SECONDS, first_failure or now
                if now - first_failure > _GIVE_UP_SECONDS:
                    self._given_up.add(job)
            finally:
                with self._lock:
                    self._calls[id(member)] -= 1
            if not awake:
                self._closed.wait(_REST_SECONDS / 2)
        raise PassSearchError(
            f"no worker is left that can {job}. The trials and the wins so far are kept; run `tune` again."
        )
