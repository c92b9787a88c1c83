import json
import platform
import re
import shutil
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from passsearch.formats.manifest import Manifest
from passsearch.guard.source import GuardedVariant, guard_source
from passsearch.report.terminal import roughly
from passsearch.toolchain import find_toolkit
from passsearch.workflow import demo
from passsearch.workspace import Workspace
from tests.project import SCALE, Project
from tests.report.test_page import words
from tools.wheels import build_wheel, cross_compiler

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def source(tmp_path):
    source, skipped = Project(tmp_path / "source"), shutil.ignore_patterns("installed", "__pycache__")
    for name in ("passsearch", "cmake", "toolchain_wrappers"):
        shutil.copytree(CHECKOUT / name, source.root / name, ignore=skipped)
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md"):
        shutil.copy(CHECKOUT / name, source.root)
    source.commit()
    return source


def manylinux_wheel(source, machine):
    wheel = build_wheel(machine, source.root / "dist", source.root)
    shipped = {Path(name).name for name in zipfile.ZipFile(wheel).namelist()}
    assert {"libpasssearch_recorder.so", "PassSearch.cmake", "nvcc", "helpers.ptx", "main.cpp", "py.typed"} <= shipped
    audit = " ".join(source.run("auditwheel", "show", wheel).stdout.split())
    assert int(re.search(rf'platform tag: "manylinux_2_(\d+)_{machine}"', audit)[1]) <= 28
    return wheel


def test_the_recorder_and_the_guard_compile_for_aarch64(source):
    manylinux_wheel(source, "aarch64")
    variants = [variant for entry in Manifest.load(demo.MEASURED).entries for variant in entry.variants]
    guarded = [GuardedVariant("k", f"k{index}", "sm_90", variant.guard) for index, variant in enumerate(variants)]
    guard = source.write("guard.cpp", guard_source(guarded))
    source.run(cross_compiler("aarch64"), "-std=c++11", "-O2", "-c", guard, f"-I{find_toolkit() / 'include'}")
    assert "AArch64" in source.run("readelf", "-h", "guard.o").stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_elsewhere_it_runs_the_demo_without_a_gpu(source, tmp_path, origin):
    place = Project(tmp_path / "a place")
    package = manylinux_wheel(source, platform.machine()) if origin == "wheel" else f"git+{source.root.as_uri()}"
    place.run(sys.executable, "-m", "venv", "--without-pip", "env")
    place.run(sys.executable, "-m", "pip", "--python", "env/bin/python", "install", "--no-deps", package)
    (packages,) = place.root.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert str(packages) in place.run("env/bin/passsearch", "doctor").stdout.replace("\n", "")
    (recorder,) = packages.rglob("libpasssearch_recorder.so")
    place.run(sys.executable, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1]).InitializeInjection", recorder)
    output = place.run("env/bin/passsearch", "demo", "--budget", "2s", env=NO_GPU).stdout
    labels = ("predicted by the analytical score", "predicted, unconfirmed", "measured on an NVIDIA H100")
    assert all(words in output for words in ("has no GPU", "2 guarded variants", *labels))
    entries = Manifest.load(place.root / "passsearch-demo" / "passsearch.json").entries
    assert [variant.evidence.kind for entry in entries for variant in entry.variants] == ["predicted"] * 2
    assert place.has_variant("passsearch-demo/.passsearch/builds/release/deconvolve")


def test_the_bundled_recording_is_small():
    assert demo.RECORDED.stat().st_size < 2_000_000


def test_a_folder_that_is_not_the_demo_is_left_alone(project):
    notes = project.write("passsearch-demo/notes.txt", "mine")
    assert "is not the demo" in project.passsearch("demo", status=1).stderr
    assert list(notes.parent.iterdir()) == [notes]


def test_the_demo_with_a_named_workspace_and_manifest_and_its_page(project):
    environment = {**NO_GPU, "PASSSEARCH_DIR": str(project.workspace.path)}
    project.passsearch("demo", "--budget", "2s", env={**environment, "PASSSEARCH_MANIFEST": str(project.manifest)})
    assert project.inventory.captures and not project.manifest.exists()
    report = ("report", "--json", "--html", "report.html")
    (part,) = json.loads(project.passsearch(*report, env=environment, cwd="passsearch-demo").stdout)["architectures"]
    text = words((project.root / "passsearch-demo" / "report.html").read_text())
    assert part["predicted_speedup"] > 2 and "1.00\N{MULTIPLICATION SIGN}" not in text
    assert f"about {roughly(part['predicted_speedup']):g}\N{MULTIPLICATION SIGN} predicted" in text


def test_the_demo_leaves_another_projects_workspace_alone(project, monkeypatch):
    project.capture("-c", project.write("k.cu", SCALE))
    used = []
    monkeypatch.setenv("PASSSEARCH_DIR", str(project.workspace.path))
    monkeypatch.setattr(demo, "has_gpu", lambda: True)
    monkeypatch.setattr(demo, "auto", lambda folder, *_: used.append(Workspace.of(folder).path))
    demo.demo(project.root / "demo", 1)
    assert used == [project.root / "demo" / ".passsearch"]
