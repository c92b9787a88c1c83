"""The append-only store of trials, which is the truth for resuming a search."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from passsearch.errors import FormatError, PassSearchError
from passsearch.formats.document import Document
from passsearch.formats.locking import locked
from passsearch.formats.recipe import Recipe

MAX_LINE_BYTES = 1 << 20

Status = Literal["ok", "declined", "compile-error", "guard-fails", "fault", "hang", "wrong", "outrun"]


class Trial(Document):
    """One recipe compiled, checked and timed."""

    KIND = "trial store"
    REMEDY = "Delete that line, or run `passsearch clean --trials`."

    recipe: Recipe
    status: Status
    detail: str = ""
    cubin: str = ""
    microseconds: float | None = None
    speedup: float | None = None
    error: float = 0.0
    compile_seconds: float = Field(default=0.0, ge=0)

    @property
    def score(self) -> float:
        """The speed-up, or 0 on any failure."""
        return (self.speedup or 0.0) if self.status == "ok" else 0.0


@dataclass(frozen=True)
class TrialStore:
    """One JSON object a line."""

    path: Path

    def __iter__(self) -> Iterator[Trial]:
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
                origin = f"{self.path}, line {number}"
                if line.endswith(b"\n"):
                    if line.strip():
                        yield Trial.parse(line.decode(errors="replace"), origin)
                elif len(line) == MAX_LINE_BYTES:
                    raise FormatError(f"cannot read the trial store {origin}: it is over 1 MiB. {Trial.REMEDY}")

    def append(self, trial: Trial) -> None:
        try:
            with locked(self.path), self.path.open("a+b") as file:
                # A writer that was killed leaves a last line with no end.
                start = file.seek(max(0, file.tell() - MAX_LINE_BYTES)) if self._is_torn() else None
                if start is not None:
                    file.truncate(start + file.read().rfind(b"\n") + 1)
                file.write(json.dumps(trial.fields()).encode() + b"\n")
        except OSError as error:
            raise PassSearchError(f"cannot write {self.path}: {error.strerror}. Free some space.") from error

    def _is_torn(self) -> bool:
        with self.path.open("rb") as file:
            size = file.seek(0, 2)
            file.seek(max(0, size - 1))
            return file.read(1) not in (b"", b"\n")
