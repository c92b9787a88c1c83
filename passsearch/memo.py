"""Keeps the latest results of some work, so that, for example, recipes with a common prefix share it."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from passsearch.errors import DeclinedError

_Result = TypeVar("_Result")


class _Slot(Generic[_Result]):
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.outcome: _Result | DeclinedError | None = None


class Memo(Generic[_Result]):
    """A thread waits for one that has begun the same work. A refusal is kept; a crash or a timeout is not."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._lock = capacity, threading.Lock()
        self._slots: OrderedDict[Hashable, _Slot[_Result]] = OrderedDict()

    def get(self, key: Hashable, work: Callable[[], _Result]) -> _Result:
        with self._lock:
            slot = self._slots.setdefault(key, _Slot())
            self._slots.move_to_end(key)
            if len(self._slots) > self._capacity:
                self._slots.popitem(last=False)
        with slot.lock:
            if slot.outcome is None:
                try:
                    slot.outcome = work()
                except DeclinedError as error:
                    slot.outcome = error
        if isinstance(slot.outcome, DeclinedError):
            raise slot.outcome.with_traceback(None)
        return slot.outcome
