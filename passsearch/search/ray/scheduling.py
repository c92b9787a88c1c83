"""Shares the budget among targets, by the GPU time that each can still save, and keeps enough of it to confirm."""

import statistics
import threading
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from passsearch.evaluate.statistics import MIN_SPEEDUP
from passsearch.search.deadline import Deadline

# Trials without a gain that halve a target's claim.
_HALF_LIFE = 60
# And that end its search: in any case, after half of its time if others wait, and at the GPU's limit.
_PATIENCE, _PATIENCE_IN_A_QUEUE, _PATIENCE_AT_LIMIT = 1500, 150, 40
_CLAIM_AT_LIMIT = 0.1
_MIN_WIDTH = 2
# Short kernels leave most of their part unused.
_GPU_OVERBOOKING = 2
# About what ranking, shrinking and explaining one target's winners takes.
_CONFIRMING_TRIALS = 40
# Of those, so many compiles follow one another.
_CONFIRMING_ROUNDS = 5
# Searches go on beside a confirmation for so long, and for half of it at most. A longer one needs the GPU to itself.
_OVERLAP_SECONDS = 2.0
# The most of the budget that is kept for those trials, which a late confirmation goes without, and for its launches.
_MOST_FOR_TRIALS, _MOST_FOR_LAUNCHES = 0.1, 0.3
# A first turn is worth more than a thorough confirmation, so it leaves only this part of what is kept for those.
_KEPT_FROM_TURNS = 0.5
# A turn holds its lane for about as long again while its target is opened.
_LANE_TIME_PER_TURN = 2
_LANES, _LANES_PER_GPU = 8, 2
# Until the scheduler has heard of a search.
_FIRST_WIDTH = 8


@dataclass(frozen=True)
class Standing:
    """How one target's search stands."""

    trials: int = 0
    speedup: float = 1.0
    trials_since_gain: int = 0
    seconds: float = 0.0
    # Of this run alone.
    new_trials: int = 0
    has_had_turn: bool = False
    is_at_limit: bool = False
    # The GPU time that confirming a winner would take.
    confirming_seconds: float = 0.0
    # Of the slowest to compile among its finalists.
    compile_seconds: float = 0.0


class Ledger:
    """Carries the scheduler's decisions to the running searches."""

    def __init__(self) -> None:
        self._allowances: dict[str, tuple[int, float]] = {}

    def allow(self, allowances: dict[str, tuple[int, float]]) -> None:
        self._allowances = allowances

    def allowance(self, key: str) -> tuple[int, float]:
        return self._allowances.get(key, (_FIRST_WIDTH, 1.0))


class Schedule:
    """`shares` are in the order of searching. `confirming` gives the targets whose confirmation has not ended."""

    def __init__(
        self,
        deadline: Deadline,
        shares: Mapping[str, float],
        cores: int,
        gpus: int,
        confirming: Callable[[], Collection[str]],
    ) -> None:
        self._deadline, self._shares, self._gpus, self._confirming = deadline, shares, gpus, confirming
        self.keys = list(shares)
        # Targets that are searched at once, and recipes that are in flight at once.
        self.lanes = min(len(shares), max(_LANES, _LANES_PER_GPU * gpus), max(2, cores // 2))
        self._width = cores + cores // 2 + 1
        self._standings: dict[str, Standing] = {}
        self._unfinished = set(shares)
        self._left_at_first_report = 0.0
        self._turn_seconds: dict[str, float] = {}
        self._is_spent = False
        self._lock = threading.RLock()

    def report(self, key: str, standing: Standing) -> None:
        with self._lock:
            if not self._standings:
                self._left_at_first_report = self._deadline.left + standing.seconds
            self._standings[key] = standing
            if standing.has_had_turn:
                self._turn_seconds.setdefault(key, standing.seconds)

    def end(self, key: str) -> None:
        with self._lock:
            self._unfinished.discard(key)

    def may_begin(self, key: str) -> bool:
        """The first target gets its turn however late it is."""
        is_stretched = self._deadline.is_short and self._deadline.left_at_most > 0
        return key == self.keys[0] or is_stretched or self._has_time_for_turns()

    def goes_on(self, key: str) -> bool:
        standing = self._standings.get(key, Standing())
        if key not in self._unfinished:
            return False
        if not standing.has_had_turn:
            return self.may_begin(key)
        left, stalled = self._seconds_left_for(key), standing.trials_since_gain
        if left <= 0 or stalled >= (_PATIENCE_AT_LIMIT if standing.is_at_limit else _PATIENCE):
            return False
        if len(self._unfinished) <= self.lanes:
            return True
        part = self._shares[key] / (sum(self._shares[other] for other in self._unfinished.copy()) or 1.0)
        allowance = ((standing.seconds + left) * self.lanes - self._owed_to_waiting()) * part
        return standing.seconds < (allowance / 2 if stalled >= _PATIENCE_IN_A_QUEUE else allowance)

    def is_over(self) -> bool:
        """Whether all that is left are targets that will not get their turn."""
        return not self._running() and not any(map(self.may_begin, self._unfinished.copy()))

    def allowances(self) -> dict[str, tuple[int, float]]:
        """Each running target's recipes in flight, and its part of the GPU, so that a long kernel starves no other."""
        claims = {key: self._claim(key) for key in self._running()}
        total = sum(claims.values()) or 1.0
        widths = {key: max(_MIN_WIDTH, round(self._width * claim / total)) for key, claim in claims.items()}
        return {key: (width, min(1.0, _GPU_OVERBOOKING * width / self._width)) for key, width in widths.items()}

    def _running(self) -> set[str]:
        return self._unfinished & self._standings.keys()

    def _claim(self, key: str) -> float:
        standing = self._standings[key]
        still_taken = self._shares[key] / standing.speedup * (_CLAIM_AT_LIMIT if standing.is_at_limit else 1)
        return still_taken / (1 + standing.trials_since_gain / _HALF_LIFE)

    def _owed_to_waiting(self) -> float:
        """The lanes' time that first turns will take, however small their targets' shares."""
        with self._lock:
            waiting = self._unfinished - self._standings.keys()
            return len(waiting) * _LANE_TIME_PER_TURN * statistics.median(self._turn_seconds.values())

    def _seconds_left_for(self, key: str) -> float:
        """Searches end one by one, the slowest to confirm first, so that the others use the cores meanwhile."""

        def urgency(other: str) -> tuple[float, float, str]:
            return self._waiting_seconds(other), -self._shares[other], other

        with self._lock:
            begun = ((other, self._standings.get(other, Standing()).confirming_seconds) for other in self._confirming())
            parts = {other: 1 - _OVERLAP_SECONDS / max(seconds, 2 * _OVERLAP_SECONDS) for other, seconds in begun}
            parts |= {other: 1.0 for other in self._running() if urgency(other) <= urgency(key)}
            return self._deadline.left - max(self._kept_for(parts), self._waiting_seconds(key))

    def _waiting_seconds(self, key: str) -> float:
        """What its confirmation would take with all the cores to itself."""
        standing = self._standings[key]
        seconds = _CONFIRMING_ROUNDS * standing.compile_seconds if standing.speedup >= MIN_SPEEDUP else 0.0
        return min(seconds, _MOST_FOR_LAUNCHES * self._deadline.seconds)

    def _has_time_for_turns(self) -> bool:
        """Once it has none, it stays so."""
        with self._lock:
            kept = self._kept_for(dict.fromkeys((*self._running(), *self._confirming()), 1.0))
            self._is_spent |= self._deadline.left <= _KEPT_FROM_TURNS * kept
            return not self._is_spent

    def _kept_for(self, parts: Mapping[str, float]) -> float:
        """The time for so much of each target's confirmation."""
        trials = sum(standing.new_trials for standing in self._standings.values())
        per_trial = (self._left_at_first_report - self._deadline.left) / max(trials, _CONFIRMING_TRIALS)
        known = ((self._standings.get(key, Standing()), part) for key, part in parts.items())
        winners = [(standing, part) for standing, part in known if standing.speedup >= MIN_SPEEDUP]
        compiling = sum(part for _, part in winners) * _CONFIRMING_TRIALS * per_trial
        launches = sum(part * winner.confirming_seconds for winner, part in winners) / self._gpus
        budget = self._deadline.seconds
        return min(compiling, _MOST_FOR_TRIALS * budget) + min(launches, _MOST_FOR_LAUNCHES * budget)
