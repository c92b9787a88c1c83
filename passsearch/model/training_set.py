"""Timed candidates with their features: what a forest is trained on."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from passsearch.formats.document import Document, Model
from passsearch.formats.manifest import Positive
from passsearch.model.features import ANALYTICAL, Features
from passsearch.model.forest import SHIPPED, read_compressed, write_compressed

SHIPPED_TRIALS = SHIPPED.with_name("h100.trials.json.gz")


class TimingTable(Model):
    """One kernel's distinct candidates on one recording, in the order in which they were timed."""

    program: str
    kernel: str
    baseline_us: Positive
    microseconds: tuple[Positive, ...] = Field(min_length=1)
    columns: dict[str, tuple[float, ...]]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if any(len(column) != len(self.microseconds) for column in self.columns.values()):
            raise ValueError("a column's length is not the table's")
        if min(self.columns.get(ANALYTICAL, (0,))) <= 0:
            raise ValueError("a candidate has no analytical time")
        return self

    @classmethod
    def of(cls, program: str, kernel: str, baseline_us: float, timed: Sequence[tuple[Features, float]]) -> Self:
        names = sorted({name for found, _ in timed for name in found})
        columns = {name: tuple(found.get(name, 0) for found, _ in timed) for name in names}
        times = tuple(time for _, time in timed)
        return cls(program=program, kernel=kernel, baseline_us=baseline_us, microseconds=times, columns=columns)

    @cached_property
    def candidates(self) -> list[Features]:
        return [dict(zip(self.columns, row, strict=True)) for row in zip(*self.columns.values(), strict=True)]


class TrainingSet(Document):
    KIND = "training set"
    REMEDY = "Write it again with `passsearch model train --save-trials`."

    gpu: str
    tables: tuple[TimingTable, ...] = Field(min_length=1)

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.parse(read_compressed(path, cls.KIND, cls.REMEDY), str(path))

    def save(self, path: Path) -> None:
        write_compressed(path, json.dumps(self.fields(), separators=(",", ":")))
