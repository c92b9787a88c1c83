"""Compiled candidates that wait for the GPU."""

from typing import Generic, TypeVar

_Candidate = TypeVar("_Candidate")

CAPACITY = 48
# So that a win which the model does not expect still gets its turn.
_UNRANKED_EVERY = 5


class Shortlist(Generic[_Candidate]):
    def __init__(self) -> None:
        self._waiting: dict[str, tuple[float, _Candidate]] = {}
        self._turns = 0

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, code: str, predicted_time: float, candidate: _Candidate) -> _Candidate | None:
        """Returns the candidate that finds no room: one whose code is waiting already, or the slowest."""
        if code in self._waiting:
            return candidate
        self._waiting[code] = predicted_time, candidate
        return self._waiting.pop(max(self._waiting, key=self._time))[1] if len(self) > CAPACITY else None

    def pop(self) -> _Candidate:
        """Mostly the fastest by prediction, and sometimes the one that has waited longest."""
        self._turns += 1
        code = min(self._waiting, key=self._time) if self._turns % _UNRANKED_EVERY else next(iter(self._waiting))
        return self._waiting.pop(code)[1]

    def _time(self, code: str) -> float:
        return self._waiting[code][0]
