"""A kernel's tree of rewrites in SQLite. Every step is saved as it ends, so a search resumes."""

import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from passsearch.errors import FormatError, PassSearchError
from passsearch.evolve.source.definition import written_name
from passsearch.formats.blobs import digest
from passsearch.formats.capture import Identity
from passsearch.formats.results.evolution import ORIGINAL, Node
from passsearch.workspace import Workspace

_VERSION = 1
_TABLE = """CREATE TABLE IF NOT EXISTS nodes (
    name TEXT PRIMARY KEY, parent TEXT, role TEXT, fate TEXT, fitness REAL, node TEXT NOT NULL)"""
_UPSERT = """INSERT INTO nodes VALUES (?, ?, ?, ?, ?, ?)
    ON CONFLICT (name) DO UPDATE SET fate = excluded.fate, fitness = excluded.fitness, node = excluded.node"""


def stem_of(kernel: Identity) -> str:
    return re.sub(r"\W", "_", written_name(kernel.name), flags=re.ASCII)[:60]


def folder_of(workspace: Workspace, kernel: Identity, rtol: float) -> Path:
    """What passed under one tolerance says nothing under another."""
    return workspace.evolutions / (f"{stem_of(kernel)}.{kernel.key[:8]}" + (f".rtol-{rtol:g}" if rtol else ""))


def mark_of(node: Node) -> str:
    """It follows from the text alone, so a child's name means the same in every workspace."""
    return digest(" ".join(node.source.split()), 8)


class Tree:
    """One process has it at a time."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / "tree.sqlite"
        try:
            self._database = sqlite3.connect(self._path, timeout=0.1, isolation_level=None, check_same_thread=False)
            self._database.execute("PRAGMA locking_mode = EXCLUSIVE")
            if (version := self._database.execute("PRAGMA user_version").fetchone()[0]) > _VERSION:
                raise FormatError(f"cannot read {self._path}: its version {version} is too new. Upgrade passsearch.")
            self._database.execute(_TABLE)
            self._database.execute(f"PRAGMA user_version = {_VERSION}")
            rows = self._database.execute("SELECT name, node FROM nodes ORDER BY rowid").fetchall()
        except sqlite3.Error as error:
            raise self._refusal(error) from error
        self.nodes = {name: Node.parse(text, f"{name} in {self._path}") for name, text in rows}

    def __iter__(self) -> Iterator[Node]:
        return iter(list(self.nodes.values()))

    @property
    def original(self) -> Node:
        return self.nodes[ORIGINAL]

    def save(self, node: Node) -> Node:
        try:
            row = (node.name, node.parent, node.role, node.fate, node.fitness, node.model_dump_json())
            self._database.execute(_UPSERT, row)
        except sqlite3.Error as error:
            raise self._refusal(error) from error
        self.nodes[node.name] = node
        return node

    def children(self, parent: Node) -> list[Node]:
        return [node for node in self if node.parent == parent.name]

    def ancestors(self, node: Node) -> list[Node]:
        """From the original down to this node."""
        line = [node]
        while line[0].parent:
            line.insert(0, self.nodes[line[0].parent])
        return line

    def close(self) -> None:
        self._database.close()

    def _refusal(self, error: sqlite3.Error) -> PassSearchError:
        if "locked" in str(error):
            return PassSearchError(f"another `passsearch evolve` is using {self._path}. Wait for it to end.")
        return FormatError(f"cannot use {self._path}: {error}. Check the free space, or delete it to start again.")
