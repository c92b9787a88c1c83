"""When a candidate is stopped. The worker is a stand-in that only says whether a call would have ended in time."""

import math
from types import SimpleNamespace

import pytest

from passsearch.replay import gpu_executor
from passsearch.replay.executor import Baseline, Outcome

CASE = SimpleNamespace(name="case", key=("case", "recorded"), recording=SimpleNamespace(buffers=()))


class Worker:
    """Loading takes 10 s, and the original a second. A candidate is its own time in seconds."""

    now = 0.0

    def send(self, call):
        method, arguments = call
        self.seconds = arguments[1] if method == "evaluate" else {"load": 8, "baseline": 2}[method]
        self.answer = {"load": [CASE.key], "baseline": Baseline("ok", 1e6), "evaluate": Outcome("ok")}[method]

    def poll(self, seconds):
        self.now += min(seconds, self.seconds)
        return self.seconds <= seconds

    def recv(self):
        return "done", self.answer


@pytest.mark.parametrize(
    ("seconds", "time_below", "status", "waited"),
    [(12, 1e5, "ok", 12), (50, 1e5, "outrun", 15), (50, 0, "ok", 50), (50, math.inf, "ok", 50), (500, 0, "hang", 104)],
)
def test_only_a_trial_that_has_lost_is_stopped_early(monkeypatch, seconds, time_below, status, waited):
    executor, worker = gpu_executor.GpuExecutor(None, []), Worker()
    monkeypatch.setattr(executor, "_connect", lambda: worker)
    monkeypatch.setattr(gpu_executor, "time", SimpleNamespace(monotonic=lambda: worker.now))
    assert executor.evaluate(CASE, seconds, 0.0, time_below).status == status and worker.now == 10 + waited
