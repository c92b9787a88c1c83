"""Searches on a real Ray cluster of four nodes, with real compilers. Only the GPUs are simulated."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from passsearch.formats.capture import Capture
from passsearch.formats.results.trials import TrialStore
from tests.cluster import Cluster, family, free_port, listens_only_on_loopback, wait_until
from tests.project import SCALE
from tests.recordings import add_recording

pytestmark = pytest.mark.xdist_group("cluster")

BOTH = ("-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=sm_90")


@pytest.fixture
def cluster():
    with contextlib.closing(Cluster()) as running:
        yield running


@pytest.fixture
def recorded(project):
    project.write("k.cu", SCALE)
    project.run("passsearch-cc", "nvcc", *BOTH, "-c", "k.cu")
    add_recording(project, "scale", arch="sm_90")
    # As if built on another host, so that each node takes the ptxas on its PATH.
    for path in project.workspace.captures.glob("*.json"):
        Capture.load(path).replace(ptxas="/absent/ptxas").save(path)
    return project


def trials(project, arch):
    stores = project.workspace.trials.glob(f"{project.kernel('scale', arch).identity.key}.*.jsonl")
    return [trial for path in stores for trial in TrialStore(path)]


@contextlib.contextmanager
def tuning(project, cluster, nodes):
    script = Path(__file__).with_name("tuning.py")
    options = ("--address", cluster.address, "--nodes", str(nodes), "--budget", "10m")
    with (project.root / "log").open("w") as log:
        environment = {**os.environ, **cluster.environment}
        search = subprocess.Popen(
            (sys.executable, script, "NodeExecutor", *options), cwd=project.root, env=environment, stderr=log
        )

    def goes_on(more):
        counts = {arch: len(trials(project, arch)) + more for arch in ("sm_80", "sm_90")}
        wait_until(lambda: search.poll() is not None or all(len(trials(project, a)) >= n for a, n in counts.items()))
        assert search.poll() is None, (project.root / "log").read_text()

    try:
        yield search, goes_on
    finally:
        search.kill()
        search.wait()


def test_a_mixed_cluster_outlives_a_worker_a_node_and_its_driver(recorded, cluster, tmp_path):
    project, log = recorded, tmp_path / "baselines"
    other = project.write("other/ptxas", "#!/bin/sh\necho 'Cuda compilation tools, release 12.4, V12.4.131'\n")
    other.chmod(0o755)
    simulated = {"SIMULATED_LOG": str(log), "SIMULATED_GPUS": json.dumps({3: (90, 1), 5: (80, 2), 7: (90, 4)})}
    cluster.start("head", cpus=1)
    cluster.start("left", cpus=1, gpus=2, CUDA_VISIBLE_DEVICES="3,5", **simulated)
    cluster.start("right", cpus=0, gpus=1, CUDA_VISIBLE_DEVICES="7", **simulated)
    cluster.start("outdated", cpus=1, PATH=f"{other.parent}:{os.environ['PATH']}")

    def baselines():
        return {number: (pid, Path(folder)) for number, pid, folder, _ in map(json.loads, log.read_text().splitlines())}

    with tuning(project, cluster, nodes=4) as (search, goes_on):
        goes_on(10)
        assert listens_only_on_loopback([*cluster.processes(), *family(search.pid)])
        assert "outdated (127.0.0.1) is refused: it has ptxas 12.4.131" in (project.root / "log").read_text()
        cluster.kill("outdated")
        assert baselines().keys() in ({"3", "5"}, {"7", "5"})
        pid, folder = baselines()["5"]
        assert folder.parent == cluster.folder / "left" and list(folder.parent.glob("passsearch-node-*")) == [folder]
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: baselines()["5"][0] != pid)
        cluster.start("spare", cpus=0, gpus=1, CUDA_VISIBLE_DEVICES="5", **simulated)
        goes_on(3)
    before = {arch: trials(project, arch) for arch in ("sm_80", "sm_90")}
    log.unlink()

    with tuning(project, cluster, nodes=4) as (search, goes_on):
        goes_on(3)
        # Whichever nodes were dealt the two kernels, one is left for each architecture.
        doomed = "left" if any(folder.parent.name == "left" for _, folder in baselines().values()) else "right"
        cluster.kill(doomed)
        goes_on(6)
        assert len(log.read_text().splitlines()) > 4 and len({folder for _, folder in baselines().values()}) > 1
        search.terminate()
        assert search.wait(60) == 1
        *warnings, last = (project.root / "log").read_text().splitlines()
        assert "stopped by SIGTERM" in last and not any("constructor arguments" in line for line in warnings)
    for arch, earlier in before.items():
        after = trials(project, arch)
        assert after[: len(earlier)] == earlier and len({trial.recipe.key for trial in after}) == len(after)
        # Candidates take 40 to 89 parts of their own GPU's baseline, however slow that GPU is.
        scores = [trial.score for trial in after if trial.status == "ok"]
        assert min(scores) > 1.1 and max(scores) <= 2.5
    assert sorted(entry["kernel"]["arch"] for entry in project.entries()) == ["sm_80", "sm_90"]
    project.run("passsearch-cc", f"--manifest={project.manifest}", "nvcc", *BOTH, "-c", "k.cu")
    project.passsearch("check", "k.o")

    wrong = {**cluster.environment, "RAY_AUTH_TOKEN": "wrong"}
    assert "RAY_AUTH_TOKEN" in project.passsearch("tune", "--address", cluster.address, env=wrong, status=1).stderr


def test_an_address_that_is_no_cluster_gives_a_clear_message(recorded):
    def failure(address, status=1):
        token = {"RAY_AUTH_TOKEN": "any"}
        return recorded.passsearch("tune", "--address", address, env=token, status=status).stderr.splitlines()[-1]

    assert "neither HOST:PORT" in failure("ray://127.0.0.1:1", status=2)
    assert "Connection refused" in failure(f"127.0.0.1:{free_port()}")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "no answer from Ray in 15 s" in failure(f"127.0.0.1:{silent.getsockname()[1]}")
