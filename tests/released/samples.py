"""Copies of what format 1 stored, as projects to run commands in."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from passsearch import toolchain
from tests.project import Project

V1 = Path(__file__).parents[1] / "samples" / "v1"
RELEASES = V1 / "releases"
STRICT = {"PASSSEARCH_STRICT": "1", "PASSSEARCH_PREDICTED": "1"}

needs_the_samples_toolkit = pytest.mark.skipif(
    toolchain.cuda_tool_version(toolchain.find_nvcc()) != "13.0.88",
    reason="an entry is rightly stale under another CUDA than its own, 13.0.88",
)


def read_json(path):
    return json.loads(path.read_text())


def release_project(name, folder, is_bundled=True):
    left_out = None if is_bundled else shutil.ignore_patterns("passsearch.variants")
    return Project(shutil.copytree(RELEASES / name, folder / name, ignore=left_out))


def stored_project(folder):
    project = Project(shutil.copytree(V1 / "project", folder / "stored"))
    workspace = (project.root / "workspace").rename(project.root / ".passsearch")
    libdevice = toolchain.find_libdevice(str(toolchain.find_toolkit())).read_bytes()
    (workspace / "code" / hashlib.sha256(libdevice).hexdigest()[:32]).write_bytes(libdevice)
    return project
