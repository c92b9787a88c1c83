"""Remembers the changed integers and launches that the original fails on, so that the next run does not try them.

Each would cost a restart of the replay, or the wait for a kernel that does not end.
"""

from pathlib import Path

from passsearch.formats.blobs import digest
from passsearch.replay.executor import Case


class Hazards:
    """An empty file for each. They follow the memory's contents, so a recording of other data starts afresh."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __contains__(self, case: Case) -> bool:
        return self._path(case).exists()

    def add(self, case: Case) -> None:
        self._folder.mkdir(exist_ok=True)
        self._path(case).touch()

    def _path(self, case: Case) -> Path:
        recording = case.recording
        memory, shape = sorted(buffer.before for buffer in recording.buffers), recording.launch.grid
        return self._folder / digest(repr((recording.kernel.key, memory, shape, case.inputs, case.variation)))
