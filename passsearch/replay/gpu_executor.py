"""Replays on the GPU through one persistent worker, which is restarted after a fault or a hang."""

import math
import subprocess
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any, Literal

from passsearch.errors import PassSearchError
from passsearch.formats.document import Dim3
from passsearch.formats.recording import Recording
from passsearch.processes import start_child
from passsearch.replay.address_space import RESERVATION_BYTES, covering
from passsearch.replay.executor import Baseline, Candidate, Case, Inputs, Outcome, Race
from passsearch.workspace import Workspace

_LOAD_SECONDS = 1800.0
_FIRST_RUN_SECONDS = 120.0
_GRACE_SECONDS = 4.0
# A candidate this many times slower than the baseline counts as hung.
_SLOWDOWN_LIMIT = 100
_ADDRESS_ATTEMPTS = 3


class _WorkerLostError(Exception):
    def __init__(self, status: Literal["fault", "hang"], detail: str, is_address_taken: bool = False) -> None:
        super().__init__(detail)
        self.status: Literal["fault", "hang"] = status
        self.is_address_taken = is_address_taken


class GpuExecutor:
    def __init__(self, workspace: Workspace, recordings: Sequence[Recording]) -> None:
        self._workspace = workspace
        buffers = (buffer for recording in recordings for buffer in recording.buffers if buffer.kind != "variable")
        self._ranges = covering(((buffer.address, buffer.end) for buffer in buffers), RESERVATION_BYTES)
        self._needs_placeholders = False
        self._worker: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._loaded: dict[tuple[str, Inputs], Baseline] = {}
        self._seconds: dict[str, float] = {}
        # What loading has cost this worker, and would cost its successor.
        self._invested = 0.0

    def device(self) -> tuple[str, int]:
        name, capability = self._call(_FIRST_RUN_SECONDS, "device")
        return name, capability

    def baseline(self, case: Case) -> Baseline:
        try:
            return self._load(case)
        except _WorkerLostError as lost:
            return Baseline(lost.status, detail=str(lost))

    def evaluate(self, case: Case, candidate: Candidate, rtol: float, time_below: float) -> Outcome:
        limit = patience = math.inf
        try:
            self._load(case)
            limit, patience = self._limit(case), self._patience(case, time_below)
            outcome: Outcome = self._call(min(limit, patience), "evaluate", case.key, candidate, rtol, time_below)
        except _WorkerLostError as lost:
            if lost.status == "hang" and patience < limit:
                return Outcome("outrun", detail=f"it was stopped after {patience:.0f} s, far behind the original")
            return Outcome(lost.status, detail=str(lost))
        return outcome

    def time_slice(self, case: Case, candidate: Candidate, grid: Dim3) -> float:
        try:
            self._load(case)
            microseconds: float = self._call(self._limit(case), "time_slice", case.key, candidate, grid)
        except _WorkerLostError:
            return 0.0
        return microseconds

    def race(self, case: Case, candidate: Candidate) -> Race:
        try:
            self._load(case)
            race: Race = self._call(3 * self._limit(case), "race", case.key, candidate)
        except _WorkerLostError:
            return Race()
        return race

    def close(self) -> None:
        if self._worker:
            process, connection = self._worker
            connection.close()
            process.kill()
            process.wait()
        self._worker = None
        self._loaded.clear()
        self._invested = 0.0

    def _limit(self, case: Case) -> float:
        if case.name not in self._seconds:
            return _FIRST_RUN_SECONDS + _host_seconds(case)
        return _GRACE_SECONDS + _SLOWDOWN_LIMIT * self._seconds[case.name] + _host_seconds(case)

    def _patience(self, case: Case, time_below: float) -> float:
        """Only a restart stops a kernel. So a trial that has lost gets as long again as a restart would cost."""
        if not time_below:
            return math.inf
        lost_after = max(time_below / 1e6, self._seconds[case.name])
        return _GRACE_SECONDS + _host_seconds(case) + lost_after + self._invested

    def _load(self, case: Case) -> Baseline:
        for attempt in range(1, _ADDRESS_ATTEMPTS + 1):
            if case.key in self._loaded:
                break
            started = time.monotonic()
            try:
                loaded = self._call(_LOAD_SECONDS, "load", case)
            except _WorkerLostError as lost:
                # Each new process is laid out differently.
                if lost.is_address_taken and attempt < _ADDRESS_ATTEMPTS:
                    self._needs_placeholders = not self._needs_placeholders
                    continue
                raise
            self._loaded = {key: baseline for key, baseline in self._loaded.items() if key in loaded}
            baseline = self._loaded[case.key] = self._call(2 * self._limit(case), "baseline", case.key)
            self._seconds[case.name] = max(self._seconds.get(case.name, 0.0), baseline.microseconds / 1e6)
            self._invested += time.monotonic() - started
        return self._loaded[case.key]

    def _call(self, seconds: float, method: str, *arguments: Any) -> Any:
        try:
            connection = self._connect()
            connection.send((method, arguments))
            kind, result = connection.recv() if connection.poll(seconds) else ("hang", f"no end after {seconds:.0f} s")
        except (EOFError, OSError):
            kind, result = "fault", "the replay process ended"
        if isinstance(result, PassSearchError):
            raise result
        if kind != "done":
            self.close()
            raise _WorkerLostError("hang" if kind == "hang" else "fault", result, kind == "taken")
        return result

    def _connect(self) -> Connection:
        if self._worker is None:
            # Kernels may call printf.
            self._worker = start_child("passsearch.replay.worker", stdout=subprocess.DEVNULL)
            self._worker[1].send((self._ranges, self._needs_placeholders))
            self._worker[1].send(self._workspace)
        return self._worker[1]


def _host_seconds(case: Case) -> float:
    """An allowance for comparing written buffers on the host."""
    return sum(buffer.size for buffer in case.recording.buffers if buffer.after) / 50e6
