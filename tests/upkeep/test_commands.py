"""`check`, `prune`, `unpin` and `diff`."""

import json
import os
import shutil

import pytest

from passsearch.errors import PassSearchError
from passsearch.formats.manifest import Manifest
from passsearch.workflow.upkeep.changes import Change, apply_changes
from passsearch.workflow.upkeep.difference import describe_difference
from tests.project import SCALE

OTHER = SCALE.replace("scale", "other")


def places(project):
    return [f"{entry['kernel']['unit']} {entry['kernel']['name'][:5]}" for entry in project.entries()]


def problems(project, *binaries):
    done = project.passsearch("check", "--json", *binaries, status=None)
    found = json.loads(done.stdout)["problems"]
    assert done.returncode == bool(found)
    return [(problem["kind"], problem["name"][:5]) for problem in found]


@pytest.mark.parametrize("compiler", ["nvcc", "clang"])
def test_check_sees_an_edited_header_and_lists_none_of_the_toolkits(project, compiler):
    header = project.write("a $folder/factor.h", "#define FACTOR 2.5f\n")
    project.write("k.cu", '#include "a $folder/factor.h"\n#include <vector>\n' + SCALE.replace("2.5f", "FACTOR"))
    project.capture("-c", "k.cu", compiler=compiler)
    inventory = project.inventory
    assert set(inventory.inputs(inventory.captures[0])) == {header, project.root / "k.cu"}
    project.pin("scale", route="vendor", passes="")
    assert problems(project) == []
    header.write_text("#define FACTOR 3.5f\n")
    assert problems(project) == [("outdated", "scale")]


def test_a_binary_answers_only_for_edits_that_are_older(tuned):
    tuned.release("-c", "k.cu")
    tuned.write("some headers/factor.h", "// A comment.\n#define FACTOR 2.5f\n")
    assert problems(tuned, "k.o") == [("outdated", "other"), ("outdated", "scale")]
    tuned.release("-c", "k.cu")
    assert problems(tuned, "k.o") == []


def test_check_takes_several_programs_and_libraries(tuned):
    tuned.capture("-c", tuned.write("more.cu", SCALE.replace("scale", "third")))
    tuned.pin("third")
    tuned.release("-c", "k.cu")
    tuned.release("-lib", "more.cu", "-o", "libmore.a")
    assert problems(tuned, "k.o") == [("missing", "third")]
    assert problems(tuned, "k.o", "libmore.a") == []


def test_prune_drops_only_what_is_gone(tuned):
    before = tuned.manifest.read_text()
    tuned.write("k.cu", SCALE.replace("2.5f", "3.5f"))
    assert "Nothing to change" in tuned.passsearch("prune").stdout
    assert "rebuild" in tuned.passsearch("prune", "--stale", status=1).stderr
    tuned.capture("-c", "k.cu")
    assert "no longer has other" in tuned.passsearch("prune", "--dry-run").stdout
    assert tuned.manifest.read_text() == before
    tuned.passsearch("prune")
    assert places(tuned) == ["k.cu scale"] and len(list((tuned.root / "passsearch.variants").iterdir())) == 1
    assert "code or flags have changed" in tuned.passsearch("prune", "--stale").stdout and places(tuned) == []


def test_prune_keeps_what_this_workspace_cannot_judge(tuned):
    before = tuned.manifest.read_text()
    tuned.write("k.cu", "#ifndef LITE\n" + (tuned.root / "k.cu").read_text() + "#endif\n")
    tuned.capture("-c", "k.cu", "-DLITE")
    tuned.passsearch("prune")
    # As on a GPU host that has the workspace but no sources.
    (tuned.root / "k.cu").unlink()
    tuned.passsearch("prune")
    assert tuned.manifest.read_text() == before


def test_an_entry_follows_its_kernel_to_another_file(tuned):
    (tuned.root / "k.cu").unlink()
    tuned.capture("-c", tuned.write("moved.cu", OTHER))
    assert "moved to moved.cu" in tuned.passsearch("prune").stdout and places(tuned) == ["moved.cu other"]
    tuned.release("-c", "moved.cu", env={"PASSSEARCH_STRICT": "1"})
    assert problems(tuned, "moved.o") == []


def test_unpin_needs_no_workspace_and_keeps_measured_variants(tuned):
    tuned.passsearch("pin", "scale", "--block", "64", "--manifest", "pinned.json")
    tuned.passsearch("merge", "pinned.json")
    shutil.rmtree(tuned.workspace.path)
    tuned.passsearch("unpin", "k.cu")
    assert [variant["evidence"]["kind"] for entry in tuned.entries() for variant in entry["variants"]] == ["measured"]
    assert "has a pinned variant" in tuned.passsearch("unpin", "scale", status=1).stderr
    assert "not a regular expression" in tuned.passsearch("unpin", "(", status=2).stderr


def test_a_change_does_not_overwrite_another_commands(tuned):
    planned = Change(Manifest.load(tuned.manifest).entries[0], None, "")
    tuned.pin("other", block=(64, 1, 1))
    with pytest.raises(PassSearchError, match="another command"):
        apply_changes(tuned.manifest, [planned])
    assert len(tuned.entries()) == 2


def test_diff_names_each_change(tuned):
    old = Manifest.load(tuned.manifest)
    (pinned,), (measured,) = (entry.variants for entry in old.entries)
    looser = measured.replace(evidence=measured.evidence.replace(speedup=3, atol=1e-9))
    new = old.replace(entries=[old.entries[1].replace(variants=[looser, pinned])])
    heading, changed, added, gone, removed = describe_difference(old, new)
    assert (heading, gone) == ("scale in k.cu, sm_90: changed", "other in k.cu, sm_90: removed")
    assert "3.00x on simulated GPU, atol 1e-09 (it was" in changed and changed.endswith("bit-exact)")
    assert added == "  + default<O3>, no-alias: pinned, unconfirmed" and removed == added.replace("+", "-")
    assert "same entries" in tuned.passsearch("diff", "passsearch.json", "passsearch.json").stdout
    assert tuned.passsearch("diff", os.devnull, "passsearch.json").stdout.count("added") == 2


def test_git_can_call_diff_and_a_name_need_not_fit_the_terminal(tuned):
    tuned.commit()
    tuned.manifest.write_text(tuned.manifest.read_text().replace('"name": "other', '"name": "\\u00e9tale'))
    tool = ("git", "difftool", "--no-prompt", "--extcmd", "passsearch diff", "main", "--", "passsearch.json")
    assert "\\xe9tale in k.cu, sm_90: added" in tuned.run(*tool, env={"PYTHONIOENCODING": "ascii"}).stdout
