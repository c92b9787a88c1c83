"""Brings captures and recordings to a node through Ray, once, so that no shared file system is needed."""

import contextlib
import fcntl
import os
import pickle
import shutil
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from passsearch.errors import PassSearchError
from passsearch.formats.document import write_atomically
from passsearch.workspace import Workspace

_PREFIX = "passsearch-node-"
_BLOBS_AT_ONCE = 32
# A younger folder may be about to be locked.
_SETTLED_SECONDS = 60


class Source:
    """An actor beside the workspace."""

    def __init__(self, home: "Route") -> None:
        self._home = home

    def job(self) -> Any:
        return self._home.job()

    def read(self, store: str, names: Sequence[str]) -> dict[str, bytes]:
        """Blobs as they are stored, by file name. One that is missing is reported by whoever needs it."""
        paths = (path for name in names for path in _forms(self._home.workspace.path / store, name))
        return {path.name: path.read_bytes() for path in paths if path.exists()}


@dataclass(frozen=True)
class Route:
    """How an actor gets its files. With no source, it reads the workspace itself."""

    workspace: Workspace
    # Ray cannot promise to restart an actor whose arguments are large or hold handles. So the job is a pickle
    # in the driver's private scratch folder, and the source is known by its name.
    job_file: Path
    source: str = ""
    folder_name: str = ""

    def through(self, source: str, node_id: str) -> "Route":
        return replace(self, source=source, folder_name=f"{_PREFIX}{source}-{node_id[:12]}")

    def job(self) -> Any:
        return self.ask("job") if self.source else pickle.loads(self.job_file.read_bytes())

    def ask(self, method: str, *arguments: Any) -> Any:
        import ray

        return ray.get(getattr(ray.get_actor(self.source), method).remote(*arguments))

    @property
    def folder(self) -> Path:
        """On the host that asks."""
        return Path(tempfile.gettempdir(), self.folder_name)


class Depot:
    """A node's copy of the blobs that its actors have needed so far."""

    def __init__(self, route: Route) -> None:
        self._route, self.workspace = route, route.workspace
        if not route.source:
            return
        _sweep(route.folder.parent)
        route.folder.mkdir(mode=0o700, exist_ok=True)
        if route.folder.lstat().st_uid != os.getuid():
            raise PassSearchError(f"{route.folder} belongs to another user. Set TMPDIR on that node.")
        self.workspace = Workspace(route.folder, route.folder)
        self._in_use = (route.folder / "in-use").open("w")
        fcntl.flock(self._in_use, fcntl.LOCK_SH)

    def provide(self, store: Path, names: Iterable[str]) -> None:
        """`store` is a blob folder of this depot's workspace."""
        if not self._route.source:
            return
        store.mkdir(exist_ok=True)
        with store.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            missing = [name for name in set(names) if not any(map(Path.exists, _forms(store, name)))]
            for start in range(0, len(missing), _BLOBS_AT_ONCE):
                blobs = self._route.ask("read", store.name, missing[start : start + _BLOBS_AT_ONCE])
                for name, data in blobs.items():
                    write_atomically(store / name, data)


def remove_depot(route: Route) -> None:
    shutil.rmtree(route.folder, ignore_errors=True)


def _forms(store: Path, name: str) -> tuple[Path, Path]:
    return store / name, store / f"{name}.z"


def _sweep(parent: Path) -> None:
    """A search that was killed leaves its depots, with free locks."""
    for mark in parent.glob(f"{_PREFIX}*/in-use"):
        with contextlib.suppress(OSError), mark.open() as lock:
            status = mark.stat()
            if status.st_uid == os.getuid() and time.time() - status.st_mtime > _SETTLED_SECONDS:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(mark.parent)
