"""A search's progress, read from its trial store in constant memory."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from passsearch.errors import FormatError
from passsearch.formats.results.trials import Trial, TrialStore
from passsearch.workspace import Workspace

MAX_POINTS = 400

# A trial's number, from 1, and its speed-up.
Point = tuple[int, float]


@dataclass(frozen=True)
class StoreFile:
    kernel_key: str
    block: str
    conditions: str
    path: Path


@dataclass
class Progress:
    block: str
    statuses: Counter[str] = field(default_factory=Counter)
    points: list[Point] = field(default_factory=list)
    # The trials that beat all before them.
    records: list[Point] = field(default_factory=list)
    problem: str = ""
    _stride: int = 1

    @property
    def trials(self) -> int:
        return self.statuses.total()

    @property
    def is_thinned(self) -> bool:
        return self._stride > 1

    def add(self, trial: Trial) -> None:
        self.statuses[trial.status] += 1
        if trial.score <= 0:
            return
        point = self.trials, trial.score
        if not self.records or trial.score > self.records[-1][1]:
            self.records = [*(self.records if len(self.records) < MAX_POINTS else self.records[::2]), point]
        if (self.statuses["ok"] - 1) % self._stride == 0:
            self.points.append(point)
            if len(self.points) > MAX_POINTS:
                self.points, self._stride = self.points[::2], 2 * self._stride


def store_files(workspace: Workspace) -> list[StoreFile]:
    """Oldest first."""
    paths = sorted(workspace.trials.glob("*.*.*.jsonl"), key=lambda path: (path.stat().st_mtime_ns, path.name))
    names = ((path.stem.split(".", 2), path) for path in paths)
    return [StoreFile(key, block, conditions, path) for (key, block, conditions), path in names]


def latest_stores(workspace: Workspace) -> dict[str, list[StoreFile]]:
    """By kernel, one for each block shape. Trials under other conditions are not comparable with these."""
    latest = {(store.kernel_key, store.block): store for store in store_files(workspace)}
    by_kernel: dict[str, list[StoreFile]] = defaultdict(list)
    for _, store in sorted(latest.items()):
        by_kernel[store.kernel_key].append(store)
    return dict(by_kernel)


def read_progress(store: StoreFile) -> Progress:
    progress = Progress(store.block)
    try:
        for trial in TrialStore(store.path):
            progress.add(trial)
    except (FormatError, OSError) as error:
        progress.problem = str(error)
    return progress
