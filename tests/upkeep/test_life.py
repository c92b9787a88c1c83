"""One project through its second week. Only commands touch the manifest, and only the GPU is simulated."""

import shutil

import pytest

from passsearch.cli.tuning import reconfirm
from passsearch.errors import PassSearchError
from tests.install_compilers import FOLDER
from tests.project import MAIN, SCALE
from tests.recordings import add_recording
from tests.simulated import attach_gpu, measure

STRICT = {"PASSSEARCH_STRICT": "1"}
HEAD = '#include "factor.h"\n' + SCALE.replace("2.5f", "FACTOR") + MAIN
GROWN, DOOMED = (SCALE.replace("scale", name) for name in ("grown", "doomed"))


def test_a_manifest_follows_its_project(project, monkeypatch):
    monkeypatch.chdir(project.root)
    attach_gpu(monkeypatch)
    nvcc, archs = [FOLDER / "cuda12" / "bin" / "nvcc", "-ccbin", shutil.which("c++")], ["90"]

    def build(*launcher, **options):
        codes = (f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in archs)
        return project.run("passsearch-cc", *launcher, *nvcc, *codes, "-c", "k.cu", **options)

    def problems():
        return project.passsearch("check", status=1).stderr

    project.write("factor.h", "#define FACTOR 2.5f\n")
    project.write("k.cu", HEAD + GROWN + DOOMED)
    build()
    add_recording(project, "scale")
    measure(project, "scale")
    project.passsearch("pin", "grown|doomed", "--no-alias")
    first = shutil.copy(project.manifest, project.root / "first.json")

    project.write("factor.h", "#define FACTOR 3.5f\n")
    assert "factor.h was edited" in problems()
    project.write("k.cu", HEAD + GROWN.replace("int n) {\n", "int n, int more = 0) {\n"))
    build()
    assert all(f"{name} in k.cu is stale" in problems() for name in ("scale", "grown", "doomed"))
    assert "changed in" in project.passsearch("prune").stdout and len(project.entries()) == 1
    project.passsearch("pin", "grown", "--no-alias")
    with pytest.raises(PassSearchError, match="still stale: 1"):
        reconfirm.run()
    add_recording(project, "scale")
    reconfirm.run()
    project.passsearch("check")

    archs[:] = ["90a"]
    assert "entries for sm_90 are stale" in build("--manifest=passsearch.json", env=STRICT, status=1).stderr
    build()
    reconfirm.run()
    build("--manifest=passsearch.json", env=STRICT)

    nvcc[:], archs[:] = ["nvcc"], ["90", "90a"]
    build()
    assert "stale" in problems()
    add_recording(project, "scale", arch="sm_90")
    reconfirm.run()

    assert build("--manifest=passsearch.json", env=STRICT).stderr == ""
    assert "All entries (4)" in project.passsearch("check", "k.o").stdout
    variants = {(e["kernel"]["name"][:5], e["kernel"]["arch"]): e["variants"][0] for e in project.entries()}
    assert {variant["toolchain"]["ptxas"][:2] for variant in variants.values()} == {"13"}
    assert variants["scale", "sm_90a"]["evidence"]["kind"] == "measured"
    words = project.passsearch("diff", first, "passsearch.json").stdout
    for line in (
        "doomed in k.cu, sm_90: removed",
        "scale in k.cu, sm_90a: added",
        "own code has changed",
        "ptxas is 13",
    ):
        assert line in words
