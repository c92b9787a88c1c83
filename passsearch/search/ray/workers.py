"""Calls a roster's actors, and goes to another when one is lost."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from passsearch.errors import PassSearchError
from passsearch.evaluate.replayed import Workers
from passsearch.evaluate.targets import Target
from passsearch.search.ray.placing import choose_builder
from passsearch.search.ray.roster import Member, Roster

_REST_SECONDS = 3.0
# Long enough for Ray to restart an actor.
_GIVE_UP_SECONDS = 60.0


class RayWorkers(Workers):
    """One for each process."""

    can_rank = True

    def __init__(self, roster: Roster) -> None:
        super().__init__(roster.cores, len(roster.measurers))
        self.roster = roster
        self._lock = threading.Lock()
        self._calls: Counter[int] = Counter()
        self._resting_until: dict[int, float] = {}
        self._given_up: set[str] = set()

    def gpu_name(self, target: Target) -> str:
        return next((measurer.name for measurer in self._measurers(target)), "")

    def _measurers(self, target: Target) -> list[Member]:
        return [self.roster.measurers[seat] for seat in self.roster.seats[target.key]]

    def ask_builder(self, method: str, *arguments: Any) -> Any:
        def choose(members: Sequence[Member]) -> Member:
            return choose_builder(members, lambda member: self._calls[id(member)], self.roster.places[arguments[0]])

        return self._ask(self.roster.builders, choose, "compile", method, arguments)

    def ask_measurer(self, target: Target, method: str, *arguments: Any) -> Any:
        job = f"time {target.kernel.identity.arch} code"
        return self._ask(self._measurers(target), lambda members: members[0], job, method, (target.key, *arguments))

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
        while not (self.closed.is_set() or job in self._given_up):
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
                self.closed.wait(_REST_SECONDS / 2)
        raise PassSearchError(
            f"no worker is left that can {job}. The trials and the wins so far are kept; run `tune` again."
        )
