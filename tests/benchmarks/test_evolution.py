"""The counts of evolve's benchmark, with real compilers. Rewrites run on the CPU executor."""

import subprocess

import numpy as np

from benchmarks import evolution, projects
from benchmarks.results import load_rows
from benchmarks.rewrites import planted
from benchmarks.speed import Batch
from passsearch.evolve.evolution import EvolveOptions
from passsearch.formats.results.profile import Profile, ProfileRow
from tests.evolve import rewrites
from tests.evolve.emulated import add_launch, emulation

OTHERS = """
#define KERNEL(name) __global__ void name(float* y) { y[threadIdx.x] += 1; }
KERNEL(from_a_macro)
__global__ void unrecorded(float* y) { *y = 1; }
__global__ void cold(float* y) { *y = 2; }
"""
SHAPE = {"grid": (2, 1, 1), "block": (64, 1, 1)}


def test_opened_kernels_and_accepted_faults_are_counted(project, sandbox, monkeypatch, library):
    project.write("k.cu", rewrites.ORIGINAL + OTHERS)
    project.capture("-c", "k.cu")
    add_launch(project, "weigh", *SHAPE.values(), np.zeros(128, "f"), np.ones(128, "f"), np.int32(128))
    add_launch(project, "from_a_macro", (1, 1, 1), SHAPE["block"], np.ones(64, "f"))
    rows = [
        ProfileRow(symbol=name, kernel=project.kernel(name).identity.key, launches=1, nanoseconds=time, **SHAPE)
        for name, time in {"weigh": 500, "from_a_macro": 300, "unrecorded": 199, "cold": 1}.items()
    ]
    Profile(command=("app",), rows=rows).save(project.workspace.profiles / "run.json")
    longer = [rows[0].replace(nanoseconds=10**9)]
    Profile(command=("other",), rows=longer).save(project.workspace.profiles / "other.json")
    # The second is in truth sound, so the count must show it.
    faults = dict.fromkeys((rewrites.SUBTLE["one size"][0], rewrites.ORIGINAL.replace("i < n", "n > i && n != -1 - i")))
    program = planted.Program({}, "weigh", rewrites.GOOD, faults)
    with emulation(project, sandbox, monkeypatch) as executor:
        options = EvolveOptions(seconds=0, sanitizes=False, executor=executor)
        opened = evolution.count_opened(project.inventory, options)
        judged = evolution.judge_planted(project.inventory, program, options)
    assert {name.split()[0] for name in opened["declined"]} == {"from_a_macro", "unrecorded"}
    assert list(judged["fates"].values()) == ["wrong", "ok"]
    summary = evolution.summarise({"opened": opened, "judged": judged})
    assert summary == {"accepted_kernels": 0.333, "wrong_accepted": 1, "planted": 2}


def test_the_comparison_with_triton_needs_all_three_operations():
    rows = {name: {"over_triton": ratio, "over_cuda": 1} for name, ratio in {"first": 0.5, "second": 2}.items()}
    assert "mlir_vs_triton" not in evolution.summarise(rows)
    assert evolution.summarise(rows | {"last": {"over_triton": 8, "over_cuda": 1}})["mlir_vs_triton"] == 2


def test_a_patch_is_applied_to_a_copy_and_a_program_without_one_counts_as_one(tmp_path, monkeypatch):
    (source := tmp_path / "source").mkdir()
    (source / "k.cu").write_text("old\n")
    (patch := tmp_path / "it's.patch").write_text("--- a/k.cu\n+++ b/k.cu\n@@ -1 +1 @@\n-old\n+new\n")
    project = projects.Project("lone", "open_set", source, "cp k.cu app", "app")
    patched = evolution.with_patch(project, patch, tmp_path / "sources")
    projects.build(patched, tmp_path / "tree", "sm_90")
    # A second build in that tree does not apply the patch again.
    subprocess.run(patched.build, shell=True, cwd=tmp_path / "tree/lone_patched", check=True, stdin=subprocess.DEVNULL)
    assert (tmp_path / "tree/lone_patched/app").read_text() == "new\n" and (source / "k.cu").read_text() == "old\n"
    monkeypatch.setattr(evolution, "stamp", dict)
    evolution.measure_patches(Batch([project], tmp_path, "sm_90"), tmp_path, 1, tmp_path / "results.json")
    rows = load_rows(tmp_path / "results.json") | {"other": {"over_tuned": 4}}
    assert evolution.summarise(rows) == {"over_tuned": 2}
