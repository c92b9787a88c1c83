"""Real compilers; the speed-ups are simulated."""

import shutil
from pathlib import Path

import pytest

from benchmarks.starter_skills import replace_starter
from passsearch.errors import PassSearchError
from passsearch.formats.manifest import Evidence, Manifest
from passsearch.formats.skill import Change, Library
from passsearch.skills.library import STARTER
from tests.project import SCALE
from tests.recordings import ReshapingExecutor, add_recording


@pytest.fixture
def starter(tmp_path, monkeypatch):
    monkeypatch.setattr("passsearch.skills.library.STARTER", copy := Path(shutil.copy(STARTER, tmp_path)))
    return copy


@pytest.fixture
def tuned(project, library):
    project.write("k.cu", SCALE)
    project.capture("-c", "k.cu")
    add_recording(project, "scale")
    project.passsearch("pin", "scale", "--block", "128", "--step", "reshape:x=256", "--no-alias")
    manifest = Manifest.load(project.workspace.manifest(None))
    (entry,) = manifest.entries
    evidence = Evidence(kind="measured", gpu="simulated GPU", speedup=2)
    entry = entry.replace(variants=[entry.variants[0].replace(evidence=evidence)])
    return project.inventory, manifest.replace(entries=[entry])


def test_a_stored_winner_teaches_only_the_part_that_gains(starter, tuned, library):
    assert replace_starter([tuned], ReshapingExecutor) == 1 and not library.exists()
    (skill,) = Library.load(starter).skills
    assert skill.change == Change(reshape=(256, 1, 1)) and "free-shape" in skill.tags
    assert [(seen.kernel, seen.speedup) for seen in skill.verified] == [("scale", 2)]


def test_the_old_skills_stay_if_teaching_is_interrupted_or_finds_nothing(starter, tuned):
    def interrupted():
        yield tuned
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        replace_starter(interrupted(), ReshapingExecutor)
    with pytest.raises(PassSearchError, match="no winner taught"):
        replace_starter([(tuned[0], Manifest())], ReshapingExecutor)
    assert starter.read_bytes() == STARTER.read_bytes()
