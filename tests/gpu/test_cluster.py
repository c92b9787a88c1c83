import contextlib
import os
import subprocess
import sys

import pytest

from tests.cluster import Cluster, wait_until
from tests.project import SCALE

pytestmark = pytest.mark.gpu

MAIN = """
#include "testing.cuh"
int main() {
  float *y = filled<float>(4096), *x = filled<float>(4096);
  for (int turn = 0; turn < 5; turn++) run_scale(y, x, 4096);
  print_checksum("y", y, 4096);
}
"""


def test_a_gpu_node_times_what_other_nodes_compile_though_one_is_lost(project, gpu_arch):
    project.add("testing.cuh")
    project.write("app.cu", SCALE + MAIN)
    project.capture("app.cu", "-o", "plain", arch=gpu_arch)
    project.passsearch("record", "--", "./plain")

    def count_trials():
        return sum(path.read_text().count("\n") for path in project.workspace.trials.glob("*.jsonl"))

    with contextlib.closing(Cluster()) as cluster:
        cluster.start("head", cpus=0)
        cluster.start("gpu", cpus=0, gpus=1)
        cluster.start("kept", cpus=3)
        cluster.start("lost", cpus=3)
        command = sys.executable, "-m", "passsearch", "tune", "--address", cluster.address, "--budget", "60s"
        with subprocess.Popen(command, cwd=project.root, env={**os.environ, **cluster.environment}) as search:
            wait_until(lambda: count_trials() > 20 or search.poll() is not None)
            assert list((cluster.folder / "gpu").glob("passsearch-node-*/memory/*"))
            cluster.kill("lost")
            before = count_trials()
        assert search.returncode == 0 and count_trials() > before + 20
        assert not list((cluster.folder / "gpu").glob("passsearch-node-*"))
    project.release("app.cu", "-o", "release", arch=gpu_arch)
    assert "Results match" in project.passsearch("verify", "--plain", "./plain", "--", "./release").stdout
    assert project.entries()[0]["variants"][0]["evidence"]["speedup"] > 2
