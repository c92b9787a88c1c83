"""Opens campaigns beside the running searches, in their order and only a little ahead of them."""

import contextlib
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from passsearch.evaluate.targets import Target
from passsearch.formats.document import write_atomically
from passsearch.search.campaign import Campaign, Turn
from passsearch.search.ray.scheduling import Schedule
from passsearch.skills.selector import Brief

_AHEAD = 2

# None for a target that is not searched.
Opened = tuple[Campaign, Brief | None] | None


class _TooLateError(Exception):
    pass


@dataclass(frozen=True)
class Handover:
    """Files in the driver's private scratch folder, which outlast a search's process."""

    folder: Path

    def put(self, key: str, opened: Opened) -> None:
        write_atomically(self._path(key), pickle.dumps(opened))

    def has(self, key: str) -> bool:
        return self._path(key).exists()

    def get(self, key: str) -> Opened:
        opened: Opened = pickle.loads(self._path(key).read_bytes())
        return opened

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.campaign"


class Opener:
    def __init__(
        self, schedule: Schedule, handover: Handover, gpus: int, open_one: Callable[[Target, Turn], Opened]
    ) -> None:
        self._schedule, self._handover, self._open_one = schedule, handover, open_one
        self.campaigns: dict[str, Campaign] = {}
        self.failures: list[Exception] = []
        # A load holds its GPU for seconds. Were several queued, no trial would pass between them.
        self._loading = threading.Semaphore(gpus)
        self._first_is_open, self._is_closed = threading.Event(), False
        self._ended = {key: threading.Event() for key in schedule.keys}
        self._pool = ThreadPoolExecutor(schedule.lanes + _AHEAD)

    def start(self, targets: Sequence[Target]) -> None:
        for target in targets:
            self._pool.submit(self._accompany, target)

    def end(self, key: str) -> None:
        self._ended[key].set()

    def close(self) -> None:
        """It does not wait: after Ctrl-C, these threads end only once Ray has shut down."""
        self._is_closed = True
        self._pool.shutdown(wait=False, cancel_futures=True)
        for event in (self._first_is_open, *self._ended.values()):
            event.set()

    def _accompany(self, target: Target) -> None:
        """It keeps its thread until the target's search ends, which is what holds later targets back."""
        key, opened = target.key, None
        try:
            self._require_time(key)
            if opened := self._open_one(target, self._turn(key)):
                self.campaigns[key] = opened[0]
        except _TooLateError:
            pass
        except Exception as error:
            self.failures += [] if self._is_closed else [error]
        if key == self._schedule.keys[0]:
            self._first_is_open.set()
        if not self._is_closed:
            self._hand_over(key, opened)

    def _hand_over(self, key: str, opened: Opened) -> None:
        try:
            self._handover.put(key, opened)
        except Exception as error:
            self.failures.append(error)
            self._schedule.end(key)
            return
        if opened:
            self._ended[key].wait()

    @contextlib.contextmanager
    def _turn(self, key: str) -> Iterator[None]:
        if key != self._schedule.keys[0]:
            self._first_is_open.wait()
        with self._loading:
            self._require_time(key)
            yield

    def _require_time(self, key: str) -> None:
        if self._is_closed or not self._schedule.may_begin(key):
            raise _TooLateError
