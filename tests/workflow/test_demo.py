import shutil
import sys
import sysconfig
import zipfile
from pathlib import Path

from passsearch.formats.manifest import Manifest
from passsearch.workflow import demo
from tests.project import Project

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
CHECKOUT = Path(__file__).parents[2]


def test_a_wheel_installed_elsewhere_runs_the_demo_without_a_gpu(tmp_path):
    source, place = Project(tmp_path / "source"), Project(tmp_path / "a place")
    skipped = shutil.ignore_patterns("installed", "__pycache__")
    for name in ("passsearch", "cmake", "toolchain_wrappers"):
        shutil.copytree(CHECKOUT / name, source.root / name, ignore=skipped)
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md"):
        shutil.copy(CHECKOUT / name, source.root)
    source.run(sys.executable, "-m", "build")
    (wheel,) = (source.root / "dist").glob("*.whl")
    shipped = {Path(name).name for name in zipfile.ZipFile(wheel).namelist()}
    assert {"libpasssearch_recorder.so", "PassSearch.cmake", "nvcc", "helpers.ptx", "main.cpp"} <= shipped

    place.run(sys.executable, "-m", "venv", "--without-pip", "env")
    place.run(sys.executable, "-m", "pip", "--python", "env/bin/python", "install", "--no-deps", "--no-index", wheel)
    (packages,) = place.root.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert str(packages) in place.run("env/bin/passsearch", "doctor").stdout.replace("\n", "")
    output = place.run("env/bin/passsearch", "demo", "--budget", "2s", env=NO_GPU).stdout
    labels = ("predicted by the model of the NVIDIA H100", "predicted, unconfirmed", "measured on an NVIDIA H100")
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
