"""Real searches on Ray, LLVM and ptxas. Only the GPU is simulated."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from passsearch.formats.results.trials import TrialStore
from tests.cluster import family, listens_only_on_loopback, wait_until
from tests.project import PROGRAMS, SCALE
from tests.recordings import add_recording

pytestmark = pytest.mark.xdist_group("ray")

ENVIRONMENT = {"PYTHONPATH": str(Path(__file__).parents[2])}


def command(executor, seconds):
    return sys.executable, Path(__file__).with_name("tuning.py"), executor, "--budget", str(seconds)


def trials(project, name="scale"):
    stores = project.workspace.trials.glob(f"{project.kernel(name).identity.key}.*.jsonl")
    return [trial for path in stores for trial in TrialStore(path)]


@pytest.fixture
def recorded(project):
    project.write("k.cu", SCALE + SCALE.replace("scale", "minor") + SCALE.replace("scale", "negligible"))
    project.capture("-c", "k.cu")
    for name, nanoseconds in (("scale", 9000), ("minor", 990), ("negligible", 10)):
        add_recording(project, name, nanoseconds=nanoseconds)
    return project


def test_a_search_on_loopback_is_interrupted_resumed_confirmed_and_released(recorded, tmp_path):
    project, temporary = recorded, tmp_path / ("t" * 90)
    temporary.mkdir()
    environment = {**ENVIRONMENT, "TMPDIR": str(temporary)}
    # A shell's background job ignores SIGINT, and so would its children.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(
        command("TreacherousExecutor", 600), cwd=project.root, env={**os.environ, **environment}, start_new_session=True
    ) as search:
        try:
            wait_until(lambda: len(trials(project)) >= 30 or search.poll() is not None)
            processes = family(search.pid)
            assert listens_only_on_loopback(processes)
        finally:
            os.killpg(search.pid, signal.SIGINT)
    _, alive = psutil.wait_procs(processes, timeout=20)
    assert [process.cmdline() for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
    before = trials(project)
    assert len(before) >= 30

    project.run(*command("TreacherousExecutor", 8), env=environment)
    after = trials(project)
    assert after[: len(before)] == before and len({trial.recipe.key for trial in after}) == len(after) > len(before)
    assert {"ok", "wrong"} <= {trial.status for trial in after}
    assert {trial.recipe.route for trial in after} == {"llvm", "vendor"}
    # In so short a search, which kernel gets more trials depends on whose process starts first.
    assert trials(project, "minor") and not trials(project, "negligible")
    evidence = [variant["evidence"] for entry in project.entries() for variant in entry["variants"]]
    # Every candidate under 55 simulated microseconds is wrong.
    assert evidence and all(e["kind"] == "measured" and e["variant_us"] > 53 for e in evidence)
    project.release("-c", "k.cu", env={"PASSSEARCH_STRICT": "1"})
    project.passsearch("check", "k.o")


def test_noise_gives_no_entry_and_an_edited_kernel_tries_its_old_recipe_first(recorded):
    project = recorded
    project.passsearch("pin", "scale", "--passes", "sroa,gvn,dce", "--block", "128")
    project.write("k.cu", SCALE.replace("2.5f", "3.5f"))
    project.capture("-c", "k.cu")
    assert "changed since" in project.passsearch("tune", status=1).stderr
    add_recording(project, "scale")
    project.run(*command("NoisyExecutor", 6), env=ENVIRONMENT)
    tried = trials(project)
    # Trials are stored as they end, and several are in flight for each core.
    assert "sroa,gvn,dce" in [trial.recipe.passes for trial in tried[: 6 + 8 * len(os.sched_getaffinity(0))]]
    assert max(trial.score for trial in tried) > 1.05 and project.entries() == []
    assert "did not hold" in project.passsearch("report").stdout


def test_more_kernels_than_lanes_are_all_searched(project):
    names = [f"kernel_{letter}" for letter in "abc"]
    project.write("k.cu", "".join(SCALE.replace("scale", name) for name in names))
    project.capture("-c", "k.cu")
    for name in names:
        add_recording(project, name)
    two_cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    project.run("taskset", "-c", two_cores, *command("SimulatedExecutor", 20), env=ENVIRONMENT)
    # Six trials only find the fusion mode.
    assert all(len(trials(project, name)) > 6 for name in names)


def test_a_kernels_own_tolerance_loosens_no_other(recorded):
    tables = ("kernel = 'scale'\nrtol = 1e-6", "kernel = 'scale|minor'\natol = 1e-6", "kernel = 'typo'")
    recorded.write("passsearch.toml", "".join(f"[[tolerances]]\n{table}\n" for table in tables))
    done = recorded.run(*command("AtomicExecutor", 3), "--kernel", ".", env=ENVIRONMENT)
    evidence = {entry["kernel"]["name"][:5]: entry["variants"][0]["evidence"] for entry in recorded.entries()}
    allowed = {name: (found.get("rtol"), found.get("atol")) for name, found in evidence.items()}
    assert allowed == {"scale": (1e-6, None), "minor": (None, 1e-6)}
    assert "[[tolerances]]" in done.stdout and "atol 1e-06 on" in done.stdout and "'typo' matches no" in done.stderr


def test_a_budget_that_is_spent_on_starting_still_tries_the_declared_parameters(project):
    project.add("tiled.cu")
    project.write("passsearch.toml", (PROGRAMS / "tiled.toml").read_text())
    project.capture("-c", "tiled.cu")
    add_recording(project, "amplify", n=1 << 16, block=(64, 1, 1))
    project.run(*command("SlowTileExecutor", 1), env=ENVIRONMENT)
    tiles = {str(trial.recipe.parameters) for trial in trials(project, "amplify") if trial.recipe.route == "source"}
    assert len(tiles) == 6
