"""Compiled candidates that wait for the GPU."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Generic, NamedTuple, TypeVar

from passsearch.model.features import Features, launch_shape

_Candidate = TypeVar("_Candidate")

CAPACITY = 48
# So that a win which the model does not expect still gets its turn.
_UNRANKED_EVERY = 5
# The model errs alike on candidates of one launch shape, so each that is timed makes the others wait a little.
_REPEAT_COST, _MOST_REPEATS = 1.01, 10


class _Place(NamedTuple):
    predicted_time: float
    shape: Hashable


class Shortlist(Generic[_Candidate]):
    def __init__(self, capacity: int = CAPACITY) -> None:
        self._capacity = capacity
        self._waiting: dict[Hashable, tuple[_Place, _Candidate]] = {}
        self._timed: Counter[Hashable] = Counter()

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, code: Hashable, found: Features, predicted_time: float, candidate: _Candidate) -> _Candidate | None:
        """Returns the candidate that finds no room: one whose code is waiting already, or the slowest."""
        if code in self._waiting:
            return candidate
        self._waiting[code] = _Place(predicted_time, launch_shape(found)), candidate
        return self._waiting.pop(max(self._waiting, key=self._score))[1] if len(self) > self._capacity else None

    def has_any(self, below: float) -> bool:
        return any(place.predicted_time <= below for place, _ in self._waiting.values())

    def pop(self, explores: bool = True, below: float = math.inf) -> tuple[float, _Candidate]:
        """The best, and its predicted time. When exploring, sometimes the oldest of those predicted `below` a time."""
        code = min(self._waiting, key=self._score)
        if explores and (self._timed.total() + 1) % _UNRANKED_EVERY == 0:
            code = next((old for old, (place, _) in self._waiting.items() if place.predicted_time <= below), code)
        place, candidate = self._waiting.pop(code)
        self._timed[place.shape] += 1
        return place.predicted_time, candidate

    def _score(self, code: Hashable) -> float:
        place = self._waiting[code][0]
        return place.predicted_time * _REPEAT_COST ** min(_MOST_REPEATS, self._timed[place.shape])


def best_few(candidates: Sequence[Features], predicted_times: Sequence[float], count: int) -> list[int]:
    """The indices of the candidates to time, in order."""
    shortlist: Shortlist[int] = Shortlist(len(candidates))
    for index, (found, time) in enumerate(zip(candidates, predicted_times, strict=True)):
        shortlist.add(index, found, time, index)
    return [shortlist.pop(explores=False)[1] for _ in range(min(count, len(candidates)))]
