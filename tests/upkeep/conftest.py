import shutil

import pytest

from tests.project import SCALE, Project
from tests.recordings import add_recording
from tests.simulated import attach_gpu, measure


@pytest.fixture(scope="session")
def tuned_once(tmp_path_factory):
    """`scale` is measured, and reads a header. `other` is pinned."""
    project = Project(tmp_path_factory.mktemp("tuned"))
    project.write("some headers/factor.h", "#define FACTOR 2.5f\n")
    scale = '#include "some headers/factor.h"\n' + SCALE.replace("2.5f", "FACTOR")
    project.write("k.cu", scale + SCALE.replace("scale", "other"))
    project.capture("-c", "k.cu")
    add_recording(project, "scale")
    with pytest.MonkeyPatch.context() as monkeypatch:
        attach_gpu(monkeypatch)
        measure(project, "scale")
    project.passsearch("pin", "other", "--no-alias", "--bundle")
    return project


@pytest.fixture
def tuned(tuned_once, tmp_path, monkeypatch):
    project = Project(shutil.copytree(tuned_once.root, tmp_path / "copy"))
    monkeypatch.chdir(project.root)
    attach_gpu(monkeypatch)
    return project
