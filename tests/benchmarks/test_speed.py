"""The runner, with real builds and a real search. Recordings and all times are simulated."""

import gzip
import json
import sys
from functools import partial
from types import SimpleNamespace

import pytest

from benchmarks import projects, speed
from benchmarks.peers import fixed_recipes, kernel_tuner_peer
from passsearch.formats.recording import Launch
from tests.project import MAIN, SCALE, Project
from tests.recordings import SimulatedExecutor, add_recording


def row(group, ours, **more):
    return {"group": group, "ours": {"speedup": ours}, "search_seconds": 10, "kernels": [{"candidates": 300}], **more}


def test_the_summary_takes_means_by_group_and_the_best_peer_of_each_program():
    rows = {
        "a": row("plain", 8, restrict={"speedup": 4}, kernel_tuner={"speedup": 2}),
        "b": row("plain", 2, clang={"speedup": 0.5}, kernel_tuner={"error": "none"}),
        "x": row("xsbench", 0.98, rebuild_seconds=20, programs_in_search=3),
    }
    expected = {"plain": 4, "xsbench": 0.98, "worst": 0.98, "vs_best_peer": 2, "trials_per_second": 30}
    assert speed.summarise(rows) == {**expected, "vs_rebuild": 200}


def test_the_open_set_is_compared_with_before_only_when_every_program_has_that_figure():
    rows = {
        name: row("open_set", gain, before={"speedup": 1.5}) for name, gain in zip("abcd", (1, 1, 2, 8), strict=True)
    }
    expected = {"open_set": 2, "worst": 1, "open_set_median": 1.5, "open_set_no_gain": 0.5}
    assert speed.summarise(rows) == {**expected, "open_set_before": 1.5}
    assert speed.summarise(rows | {"a": row("open_set", 1)}) == expected


def test_kernel_tuner_gets_device_code_and_blocks_that_run_the_same_threads():
    for project in projects.suite():
        source = kernel_tuner_peer.device_source((project.folder / project.source).read_text())
        assert "__global__" in source and "<<<" not in source and "#include" not in source
    parameters, _ = kernel_tuner_peer.block_space(Launch(grid=(3, 5, 1), block=(32, 8, 1)), "x")
    assert parameters == {"block_size_x": [8, 16, 32, 96], "block_size_y": [8], "block_size_z": [1]}


@pytest.mark.xdist_group("ray")
def test_an_outside_project_is_tuned_released_and_not_measured_twice(tmp_path, monkeypatch):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "k.cu").write_text(SCALE + MAIN)
    fields = {"name": "app", "group": "mine", "folder": "app", "build": "$NVCC -arch=$ARCH k.cu -o app", "run": "app"}
    (tmp_path / "projects.json").write_text(json.dumps([fields]))
    results, verified = tmp_path / "new" / "results.json", []

    def verify(workspace, plain, release, comparison):
        verified.append(release.command[0])
        return SimpleNamespace(speedup=1.5, failures=[])

    monkeypatch.setattr(speed, "find_gpu", lambda: SimpleNamespace(capability=90))
    monkeypatch.setattr(speed, "record", lambda workspace, *_: add_recording(Project(workspace.root), "scale"))
    monkeypatch.setattr(speed, "verify", verify)
    monkeypatch.setattr(speed, "TuneOptions", partial(speed.TuneOptions, executor=SimulatedExecutor))
    monkeypatch.setattr(fixed_recipes, "GpuExecutor", SimulatedExecutor)
    monkeypatch.setattr(fixed_recipes, "_LEVELS", ("O1",))
    places = ["--projects", tmp_path / "projects.json", "--work", tmp_path / "work", "--results", results]
    monkeypatch.setattr(sys, "argv", ["speed", "--seconds", "2", *map(str, places)])
    speed.main()
    speed.main()

    assert verified == [str(tmp_path / "work" / tree / "app" / "app") for tree in ("ours", "restrict", "mneme_space")]
    assert b"__passsearch_" in (tmp_path / "work" / "ours" / "app" / "app").read_bytes()
    (kernel,) = json.loads(results.read_text())["rows"]["app"]["kernels"]
    assert kernel["replay_speedup"] > 1 and kernel["candidates"] > 1
    assert len(gzip.decompress((tmp_path / "new" / "results" / "app.jsonl.gz").read_bytes()).splitlines()) > 1
