"""A tree ensemble as data. It corrects the analytical time of a candidate, on the GPU that it was trained on."""

import gzip
import json
import math
import os
import zlib
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from passsearch.errors import FormatError
from passsearch.formats.document import MAX_BYTES, Count, Document, Model, write_atomically
from passsearch.model.features import ANALYTICAL, Features
from passsearch.toolchain import DATA
from passsearch.workspace import Workspace

SHIPPED = DATA / "model" / "h100.json.gz"
_OWN = "model.json.gz"
_THE_SHIPPED_ONE = "shipped"
LEAF = -1
_MAX_CORRECTION = 20


class Tree(Model):
    """Nodes in preorder. A node goes on to the next if its feature is at most its value, and else to its `right`."""

    feature: tuple[Annotated[int, Field(ge=LEAF)], ...] = Field(min_length=1)
    value: tuple[float, ...]
    right: tuple[Count, ...]

    @model_validator(mode="after")
    def _leads_to_leaves(self) -> Self:
        size = len(self.feature)
        if not size == len(self.value) == len(self.right):
            raise ValueError("a tree's lists differ in length")
        if not all(self.feature[node] == LEAF or node + 1 < self.right[node] < size for node in range(size)):
            raise ValueError("a tree's branch leads nowhere")
        return self


class Forest(Document):
    """The leaves that a candidate reaches add up to the logarithm of its time over its analytical time."""

    KIND = "performance model"
    REMEDY = "Write it again with `passsearch model train`."

    gpu: str
    features: tuple[str, ...] = Field(min_length=1)
    trees: tuple[Tree, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _names_its_features(self) -> Self:
        if max(max(tree.feature) for tree in self.trees) >= len(self.features):
            raise ValueError("a tree tests a feature that has no name")
        return self

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.parse(read_compressed(path, cls.KIND, cls.REMEDY), str(path))

    def save(self, path: Path) -> None:
        write_compressed(path, json.dumps(self.fields(), separators=(",", ":")))

    @cached_property
    def _nodes(self) -> tuple[NDArray[Any], ...]:
        roots = np.cumsum([0, *(len(tree.feature) for tree in self.trees[:-1])])
        return (
            roots,
            np.concatenate([tree.feature for tree in self.trees]),
            np.concatenate([tree.value for tree in self.trees]),
            np.concatenate([root + np.array(tree.right) for root, tree in zip(roots, self.trees, strict=True)]),
        )

    def sums(self, candidates: Sequence[Features]) -> NDArray[np.float64]:
        roots, feature, value, right = self._nodes
        table, rows = as_table(candidates, self.features), np.arange(len(candidates))[:, None]
        nodes = np.tile(roots, (len(candidates), 1))
        while (is_branch := feature[nodes] != LEAF).any():
            following = np.where(table[rows, feature[nodes]] <= value[nodes], nodes + 1, right[nodes])
            nodes = np.where(is_branch, following, nodes)
        return np.asarray(value[nodes].sum(axis=1))


def as_table(candidates: Sequence[Features], names: Sequence[str]) -> NDArray[np.float32]:
    return np.array([[candidate.get(name, 0) for name in names] for candidate in candidates], np.float32)


def predicted_microseconds(candidate: Features, forest: Forest | None) -> float:
    """Only ratios between a kernel's candidates mean anything. With no forest, it is the analytical time."""
    correction = float(np.clip(forest.sums([candidate])[0], -_MAX_CORRECTION, _MAX_CORRECTION)) if forest else 0.0
    return candidate[ANALYTICAL] * math.exp(correction)


def _named() -> str:
    return os.environ.get("PASSSEARCH_MODEL", "")


def own_model(workspace: Workspace) -> Path:
    return workspace.path / _OWN if _named() in ("", _THE_SHIPPED_ONE) else Path(_named())


def forest_for(gpu: str, workspace: Workspace) -> Forest | None:
    """The user's own, if it was trained on this GPU.

    On a new program the one that ships ranks no better than the formula, so it must be asked for.
    """
    path = SHIPPED if _named() == _THE_SHIPPED_ONE else own_model(workspace)
    if not (path.exists() or _named()):
        return None
    forest = _loaded(path, path.stat().st_mtime_ns if path.exists() else 0)
    return forest if forest.gpu == gpu else None


@cache
def _loaded(path: Path, _written: int) -> Forest:
    """Hundreds of kernels share one copy."""
    return Forest.load(path)


def read_compressed(path: Path, kind: str, remedy: str) -> str:
    try:
        with gzip.open(path) as file:
            return file.read(MAX_BYTES).decode("utf-8-sig")
    except (OSError, EOFError, zlib.error, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or is not gzip's"
        raise FormatError(f"cannot read the {kind} {path}: {cause}. {remedy}") from error


def write_compressed(path: Path, text: str) -> None:
    write_atomically(path, gzip.compress(text.encode(), mtime=0))
