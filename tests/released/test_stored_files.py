"""Each file that format 1 stored is read, and gives every field back."""

import contextlib
import gzip
import json
import lzma
import sqlite3
import tomllib
import zipfile

import pytest

from passsearch.evolve.tree.store import Tree
from passsearch.formats.capture import Capture, code_store
from passsearch.formats.lowerings import Lowerings
from passsearch.formats.manifest import Manifest
from passsearch.formats.project.settings import Settings
from passsearch.formats.recording import Recording, memory_store
from passsearch.formats.results.evolution import Result
from passsearch.formats.results.profile import Profile
from passsearch.formats.results.trials import TrialStore
from passsearch.formats.results.verdict import Verdict
from passsearch.formats.results.verification import VerifiedRun
from passsearch.formats.skill import Library
from passsearch.model.forest import Forest
from passsearch.model.training_set import TrainingSet
from passsearch.record.archive import unpack
from tests.released.samples import V1, needs_the_samples_toolkit, read_json, stored_project

WORKSPACE = V1 / "project" / "workspace"
DOCUMENTS = {
    "**/passsearch.json": Manifest,
    "skills.json": Library,
    "**/*.mlir.lowered": Lowerings,
    "project/trials.json.gz": TrainingSet,
    "project/workspace/model.json.gz": Forest,
    "project/workspace/captures/*": Capture,
    "project/workspace/recordings/*": Recording,
    "project/workspace/profiles/*": Profile,
    "project/workspace/trials/*.json": Verdict,
    "project/workspace/verifications/*": VerifiedRun,
    "project/workspace/evolutions/*/result.json": Result,
}
UNPACKERS = {".gz": gzip.decompress, ".lowered": lzma.decompress, ".json": bytes}


def within(stored, read):
    """What was read, less any fields that were added since. For files that spell out their defaults."""
    if isinstance(stored, dict) and isinstance(read, dict):
        return {name: within(stored[name], value) for name, value in read.items() if name in stored}
    if isinstance(stored, list) and isinstance(read, list):
        return [within(*pair) for pair in zip(stored, read, strict=True)]
    return read


@pytest.mark.parametrize("pattern", DOCUMENTS)
def test_a_document_opens_whole(pattern):
    for path in sorted(V1.glob(pattern)) or pytest.fail("no sample"):
        assert DOCUMENTS[pattern].load(path).fields() == json.loads(UNPACKERS[path.suffix](path.read_bytes())), path


def test_the_trial_stores_open_whole():
    for path in sorted(WORKSPACE.rglob("*.jsonl")) or pytest.fail("no sample"):
        assert [trial.fields() for trial in TrialStore(path)] == list(map(json.loads, path.read_text().splitlines()))


def test_the_settings_open_whole():
    stored = tomllib.loads((V1 / "project" / "passsearch.toml").read_text())
    assert within(stored, Settings.of(V1 / "project").model_dump(mode="json", by_alias=True)) == stored


def test_the_tree_of_rewrites_opens_whole(tmp_path):
    (folder,) = stored_project(tmp_path).workspace.evolutions.iterdir()
    with contextlib.closing(sqlite3.connect(folder / "tree.sqlite")) as database:
        stored = [json.loads(text) for (text,) in database.execute("SELECT node FROM nodes ORDER BY rowid")]
    with contextlib.closing(Tree(folder)) as tree:
        assert len(stored) == 6 and within(stored, [node.model_dump(mode="json") for node in tree]) == stored


@needs_the_samples_toolkit
def test_every_blob_that_is_named_is_intact(tmp_path):
    project = stored_project(tmp_path)
    code, memory = set(), set()
    for capture in project.inventory.captures:
        code |= {capture.ptx, capture.cubin, capture.bitcode, capture.libdevice, capture.lowerings} - {None}
        code |= set(capture.parameters.blobs if capture.parameters else ())
    for recordings in project.inventory.recordings.values():
        for buffer in (buffer for recording in recordings.values() for buffer in recording.buffers):
            memory |= {*buffer.before, *buffer.after.values()}
    for store, names in ((code_store(project.workspace), code), (memory_store(project.workspace), memory)):
        assert names and all(map(store.get, names))


def test_the_archive_gives_its_recordings_back(tmp_path):
    project = stored_project(tmp_path)
    workspace = project.workspace
    for folder in (workspace.recordings, workspace.memory, workspace.profiles):
        for path in folder.iterdir():
            path.unlink()
    unpack(V1 / "recordings.zip", project.inventory)
    originals = list(map(read_json, WORKSPACE.glob("recordings/*")))
    assert [read_json(path) in originals for path in workspace.recordings.iterdir()] == [True, True]
    assert list(map(read_json, workspace.profiles.iterdir())) == [read_json(WORKSPACE / "profiles" / "app.json")]
    with zipfile.ZipFile(V1 / "recordings.zip") as archive:
        chunks = {name[7:]: archive.read(name) for name in archive.namelist() if name.startswith("memory/")}
    assert {path.stem: memory_store(workspace).get(path.stem) for path in workspace.memory.iterdir()} == chunks
