"""`reconfirm`, `verify` as a gate, tolerances and the Python interface, on a real GPU."""

import json
import shutil

import pytest

from passsearch import Project, RecipeOptions
from passsearch.workflow import demo
from tests.gpu.test_whole_loop import SUMMING

pytestmark = pytest.mark.gpu

SOURCES = ("richardson_lucy.cu", "main.cpp", "-o", "app")


def test_a_manifest_is_reconfirmed_for_another_ptxas_and_passes_the_gate(project, gpu_arch, monkeypatch):
    shutil.copytree(demo.EXAMPLE, project.root, dirs_exist_ok=True)
    monkeypatch.chdir(project.root)
    project.capture(*SOURCES, arch=gpu_arch)
    api = Project()
    api.record(["./app"])
    plain, restricted = api.evaluate("blur", [RecipeOptions(), RecipeOptions(no_alias=True)])
    assert not restricted.is_predicted and restricted.speedup > 1.5 * plain.speedup
    project.passsearch("tune", "--budget", "5s")

    arch, words = f"{gpu_arch}a" if gpu_arch == "sm_90" else gpu_arch, (*SOURCES, "-Xptxas", "-O2")
    project.capture(*words, arch=arch)
    assert "confirmed at" in project.passsearch("reconfirm").stdout
    project.release(*words, arch=arch, env={"PASSSEARCH_STRICT": "1"})
    gate = ("verify", "--json", "--repeat", "3", "--min-speedup")
    result = json.loads(project.passsearch(*gate, "2", "--", "./app").stdout)
    assert result["interval"][0] > 2 and result["wall"]["speedup"] > 0
    assert "short of" in project.passsearch(*gate, "1000", "--", "./app", status=1).stderr


@pytest.mark.parametrize(
    ("tolerance", "is_searched"), [("atol = 1e4", True), ("atol = 1e-30", False), ("rtol = 1e-2", True)]
)
def test_a_kernel_with_atomic_sums_is_searched_within_its_own_tolerance(project, gpu_arch, tolerance, is_searched):
    project.add("testing.cuh")
    project.write("passsearch.toml", f"[[tolerances]]\nkernel = 'sum'\n{tolerance}\n")
    project.capture(project.write("app.cu", SUMMING), "-o", "app", arch=gpu_arch)
    project.passsearch("record", "--", "./app")
    project.passsearch("tune", "--kernel", "sum", "--budget", "3s")
    trials = {k["name"][:3]: k["trials"] for k in json.loads(project.passsearch("report", "--json").stdout)["kernels"]}
    assert bool(trials["sum"]) == is_searched
