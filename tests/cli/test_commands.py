import json
import shutil

import pytest

from passsearch.replay.probe import has_gpu
from tests.project import SCALE, Project
from tests.recordings import add_recording


@pytest.fixture(scope="module")
def captured_once(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("commands"))
    project.write("[bold]k.cu", SCALE + SCALE.replace("scale", "other"))
    project.capture("-c", "[bold]k.cu", "-o", "k.o")
    return project


@pytest.fixture
def captured(captured_once, tmp_path):
    return Project(shutil.copytree(captured_once.root, tmp_path / "copy"))


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("kernels", "--clean-first"), ("tune", "passsearch-cc"), ("pin k", "passsearch-cc"), ("report", "record"),
        ("check", "passsearch tune"), ("record -- no-such-program", "Check the path"), ("auto -- app", "-S"),
    ],
)  # fmt: skip
def test_an_empty_project_gets_one_message_with_the_remedy(project, words, remedy):
    error = project.passsearch(*words.split(), status=1).stderr
    assert error.count("\n") == 1 and remedy in error


@pytest.mark.parametrize(
    "words",
    [
        "tune --budget soon", "tune --rtol 2", "pin (", "pin scale --block 2048", "pin scale --block 1,1,1,1",
        "pin scale --min-blocks 2", "pin scale --passes dot-cfg", "show scale", "record", "record --max-size x -- true",
        "no-such-command",
    ],
)  # fmt: skip
def test_wrong_usage_exits_with_2(captured, words):
    assert "Traceback" not in captured.passsearch(*words.split(), status=2).stderr and not captured.manifest.exists()


def test_a_traceback_needs_debug(project):
    assert "Traceback" in project.passsearch("kernels", "--debug", status=1).stderr


def test_tune_names_what_is_missing(captured):
    assert "passsearch record" in captured.passsearch("tune", status=1).stderr
    add_recording(captured, "scale")
    assert "nothing is timed" in captured.passsearch("tune", env={"CUDA_VISIBLE_DEVICES": ""}).stdout


def test_kernels_lists_names_as_they_are(captured):
    first = captured.kernels()[0]
    expected = {"name": "other(float*, float const*, int)", "mangled": "_Z5otherPfPKfi", "source": "[bold]k.cu"}
    assert first.items() >= {**expected, "arch": "sm_90", "tunable": True, "reason": ""}.items()
    assert "[bold]k.cu" in captured.passsearch("kernels").stdout


def test_pin_show_and_report(captured):
    assert "passsearch pin" in captured.passsearch("show", "scale", "--ir", "--manifest", "none", status=1).stderr
    captured.passsearch(
        "pin", "^scale$", "--no-alias", "--block", "128", "--min-blocks", "4", "--passes", "default<O2>"
    )
    assert "!alias.scope" in captured.passsearch("show", "scale", "--ir").stdout
    captured.write("shown.ptx", captured.passsearch("show", "scale", "--ptx").stdout)
    captured.run("nvcc", "-arch=sm_90", "-cubin", "shown.ptx")
    assert "no current entry" in captured.passsearch("show", "other", "--ptx", status=1).stderr
    assert "pinned, unconfirmed" in captured.passsearch("report").stdout
    (kernel,) = json.loads(captured.passsearch("report", "--json").stdout)["kernels"]
    assert kernel["variants"][0]["recipe"]["min_blocks"] == 4


def test_a_recipe_that_does_not_compile_changes_nothing(captured):
    captured.passsearch("pin", "scale")
    before = captured.manifest.read_text()
    assert "unchanged" in captured.passsearch("pin", ".", "--passes", "gvn<nonsense>", status=1).stderr
    assert captured.manifest.read_text() == before


def test_check_finds_the_edited_kernel_alone(captured):
    captured.passsearch("pin", ".")
    captured.passsearch("check")
    assert "missing from k.o" in captured.passsearch("check", "k.o", status=1).stderr
    captured.write("[bold]k.cu", SCALE.replace("2.5f", "3.5f") + SCALE.replace("scale", "other"))
    assert "rebuild" in captured.passsearch("check", status=1).stderr
    captured.capture("-c", "[bold]k.cu", "-o", "k.o")
    error = captured.passsearch("check", status=1).stderr
    assert "scale in [bold]k.cu is stale" in error and "other" not in error
    captured.passsearch("pin", "scale")
    assert len(captured.entries()) == 2 and "current" in captured.passsearch("check").stdout


def test_merge_joins_files_and_the_two_sides_of_a_conflict(captured):
    for name, words in (("base", ["scale"]), ("ours", ["scale", "--no-alias"]), ("theirs", [".", "--block", "64"])):
        captured.passsearch("pin", *words, "--manifest", f"{name}.json")
    conflict = captured.run(
        "git", "merge-file", "-p", "--diff3", "ours.json", "base.json", "theirs.json", status=None
    ).stdout
    assert "<<<<<<<" in conflict
    captured.passsearch("merge", "ours.json", "theirs.json")
    assert [len(entry["variants"]) for entry in captured.entries()] == [1, 2]
    captured.passsearch("check")

    ours, theirs = ((captured.root / f"{name}.json").read_text() for name in ("ours", "theirs"))
    captured.write("both.json", f"<<<<<<< HEAD\n{ours}=======\n{theirs}>>>>>>> branch\n")
    captured.passsearch("merge", "both.json", "--manifest", "both.json")
    assert (captured.root / "both.json").read_text() == captured.manifest.read_text()


def test_a_bundle_releases_in_another_checkout_without_llvm(tmp_path):
    source = (
        "namespace {\n__constant__ float bias;\n"
        + SCALE.replace("2.5f", "sinf(bias)")
        + "}\nvoid f() { run_scale(0, 0, 1); }"
    )
    first, second = Project(tmp_path / "first"), Project(tmp_path / "second one")
    first.capture("-c", first.write("k.cu", source))
    first.passsearch("pin", "scale", "--bundle")
    first.passsearch("pin", "scale", "--no-alias")
    shutil.copy(first.manifest, second.manifest)
    (bundled,) = shutil.copytree(first.root / "passsearch.variants", second.root / "passsearch.variants").iterdir()
    without_llvm = {"PASSSEARCH_LLVM": str(tmp_path), "PASSSEARCH_STRICT": "1"}
    second.release("-c", second.write("k.cu", source), env=without_llvm)
    assert second.has_variant("k.o")
    bundled.write_text(bundled.read_text().replace("fma.rn", "fma.rz"))
    assert bundled.name in second.release("-c", "k.cu", env=without_llvm, status=1).stderr


def test_clean_frees_the_workspace_and_nothing_else(captured, tmp_path):
    add_recording(captured, "scale")
    captured.passsearch("pin", "scale")
    captured.passsearch("clean", "--recordings")
    assert captured.inventory.captures and not captured.inventory.recordings
    captured.passsearch("clean")
    assert not captured.inventory.captures and captured.manifest.exists()
    precious = captured.write("own/code/main.c", "")
    captured.passsearch("clean", env={"PASSSEARCH_DIR": "own"}, status=1)
    assert precious.exists()


def test_doctor_names_what_is_missing_and_a_cache_outside_the_wrapper(project):
    assert "ccache runs outside" not in project.passsearch("doctor").stdout
    project.write("build/CMakeCache.txt", "CMAKE_CUDA_COMPILER_LAUNCHER:STRING=ccache;passsearch-cc\n")
    done = project.passsearch("doctor", env={"PASSSEARCH_LLVM": str(project.root)}, status=1)
    assert "ccache runs outside" in done.stdout and "missing: LLVM" in done.stderr
    assert ("no NVIDIA GPU" in done.stdout) != has_gpu()
