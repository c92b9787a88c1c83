"""Real compilers; the speed-ups are simulated."""

from benchmarks.starter_skills import teach
from passsearch.formats.manifest import Evidence, Manifest
from passsearch.formats.skill import Change, Library
from tests.project import SCALE
from tests.recordings import ReshapingExecutor, add_recording


def test_a_stored_winner_teaches_only_the_part_that_gains(project, library):
    project.write("k.cu", SCALE)
    project.capture("-c", "k.cu")
    add_recording(project, "scale")
    project.passsearch("pin", "scale", "--block", "128", "--step", "reshape:x=256", "--no-alias")
    manifest = Manifest.load(project.workspace.manifest(None))
    (entry,) = manifest.entries
    evidence = Evidence(kind="measured", gpu="simulated GPU", speedup=2)
    entry = entry.replace(variants=[entry.variants[0].replace(evidence=evidence)])
    teach(project.inventory, manifest.replace(entries=[entry]), ReshapingExecutor)
    (skill,) = Library.load(library).skills
    assert skill.change == Change(reshape=(256, 1, 1)) and "free-shape" in skill.tags
    assert [(seen.kernel, seen.speedup) for seen in skill.verified] == [("scale", 2)]
