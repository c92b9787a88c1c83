import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.cluster import ENVIRONMENT, RAY_ON_LOOPBACK
from tests.project import PROGRAMS, SCALE, Project
from tests.recordings import add_recording

ISOLATED = ("unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child")


def can_run_slurm():
    programs = all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare")))
    return programs and os.geteuid() == 0 and subprocess.run([*ISOLATED, "true"], capture_output=True).returncode == 0


def test_options_reach_sbatch_and_tune_as_text(tmp_path):
    project, pattern = Project(tmp_path / "a $(touch b) 'c"), "k<int>|$(touch d)\n#SBATCH --x"
    options = ("--nodes", "4", "--budget", "2h", "--sbatch=--partition=gpu", "--", "--kernel", pattern)
    script = project.passsearch("cluster", "slurm", *options).stdout
    heading, _, body = script.partition("\n\n")
    assert {"--nodes=4", "--time=135", "--no-kill", "--partition=gpu"} <= set(heading.split("\n#SBATCH "))
    settings = body.partition("\n\n")[0]
    shown = project.run("bash", "-c", settings + '\nprintf "%s\\0" "$PWD" "${tune[@]}"', cwd="..").stdout.split("\0")
    assert (shown[0], shown[-2]) == (str(project.root), pattern) and list(tmp_path.iterdir()) == [project.root]


def test_bad_options_and_a_file_of_the_users_are_refused(project):
    assert "one long option" in project.passsearch("cluster", "slurm", "--sbatch=--a\nrm x", status=2).stderr
    assert "sets --address" in project.passsearch("cluster", "slurm", "--", "--address", "a:1", status=2).stderr
    own = project.write("job.sh", "#!/bin/bash\n")
    assert "did not write" in project.passsearch("cluster", "slurm", "-o", own, status=1).stderr
    assert own.read_text() == "#!/bin/bash\n"


@pytest.mark.skipif(not can_run_slurm(), reason="needs Slurm, and root to give it namespaces of its own")
@pytest.mark.parametrize("nodes", [1, 2])
def test_under_slurm_a_search_outlives_a_node_and_saves_its_wins_when_warned(project, tmp_path, nodes):
    project.write("k.cu", SCALE)
    project.capture("-c", "k.cu")
    add_recording(project, "scale")
    project.passsearch("cluster", "slurm", "--nodes", nodes, "-o", "job.sh", "--sbatch=--output=job.log")
    script, simulated = project.root / "job.sh", Path(__file__).parents[1] / "search" / "tuning.py"
    text = script.read_text().replace("-m passsearch tune", f"{shlex.quote(str(simulated))} NodeExecutor")
    script.write_text(
        text.replace("-m ray.scripts.scripts", f"-c {shlex.quote(RAY_ON_LOOPBACK)}") if nodes > 1 else text
    )
    session = """
        sbatch --wait job.sh & job=$!
        trials() { cat .passsearch/trials/*.jsonl 2>/dev/null | wc -l; }
        await_trials() { until (( $(trials) > $1 )); do kill -0 $job || exit 9; sleep 1; done; }
        await_trials 5
        scontrol update nodename=second state=down reason=lost
        await_trials $(( $(trials) + 20 ))
        head=127.0.0.1:20001
        RAY_AUTH_TOKEN=wrong passsearch tune --address $head 2>intruder.log
        scancel --batch --signal=TERM 1
        wait $job
    """
    gpus = {"SIMULATED_GPUS": '{"0": [90, 1]}', "SIMULATED_LOG": str(tmp_path / "baselines")}
    slurm = (*ISOLATED, "timeout", "300", "bash", PROGRAMS / "slurm.sh", tmp_path / "s")
    # A job of one node must keep Ray on loopback by itself.
    environment = {name: value for name, value in ENVIRONMENT.items() if nodes > 1 or not name.startswith("RAY_")}
    done = project.run(*slurm, "bash", "-c", session, env={**environment, **gpus}, status=None)
    log = (project.root / "job.log").read_text()
    assert done.returncode == 1 and "stopped by SIGTERM" in log, log
    assert ("Node failure on second" in log) == (nodes == 2), log
    assert [entry["variants"][0]["evidence"]["kind"] for entry in project.entries()] == ["measured"]
    assert "cannot join" in (project.root / "intruder.log").read_text()
