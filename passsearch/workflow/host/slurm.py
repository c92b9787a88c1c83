"""The sbatch script of `passsearch cluster slurm`."""

import math
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from passsearch.errors import UsageError
from passsearch.toolchain import DATA

HEADING = "#!/bin/bash\n# Written by `passsearch cluster slurm`. Submit it again to go on with the search."
# For starting Ray on the nodes, which lies outside the budget, and for a confirmation that runs over.
_SPARE_MINUTES = 15
_WARNING_SECONDS = 90
_SET_BY_THE_SCRIPT = ("--address", "--nodes", "--budget")
_PASSED_VARIABLES = ("PASSSEARCH_DIR", "PASSSEARCH_MANIFEST", "PASSSEARCH_LLVM")


@dataclass(frozen=True)
class SlurmJob:
    nodes: int
    gpus_per_node: int
    cpus_per_node: int | None
    seconds: float
    sbatch_options: Sequence[str]
    tune_options: Sequence[str]


def sbatch_script(job: SlurmJob, python: Path, folder: Path) -> str:
    for option in job.sbatch_options:
        if not re.fullmatch(r"--[a-z][a-z-]*(=[^\s\"'\\#]+)?", option):
            raise UsageError(f"--sbatch {option!r} is not one long option. Write it as in --sbatch=--partition=gpu.")
    for option in job.tune_options:
        if option.partition("=")[0] in _SET_BY_THE_SCRIPT:
            raise UsageError(f"the script sets {option} for `tune` itself. Give --nodes and --budget before the `--`.")
    directives = [
        "--job-name=passsearch",
        f"--nodes={job.nodes}",
        "--ntasks-per-node=1",
        f"--cpus-per-task={job.cpus_per_node}" if job.cpus_per_node else "--exclusive",
        f"--gres=gpu:{job.gpus_per_node}",
        f"--time={math.ceil(job.seconds / 60) + _SPARE_MINUTES}",
        f"--signal=B:TERM@{_WARNING_SECONDS}",
        # Otherwise Slurm ends the whole job when it loses a node.
        "--no-kill",
        # sbatch takes the last of two that clash.
        *job.sbatch_options,
    ]
    lines = [
        HEADING,
        *(f"#SBATCH {directive}" for directive in directives),
        "",
        "set -euo pipefail",
        f"cd {shlex.quote(str(folder))}",
        *(f"export {name}={shlex.quote(os.environ[name])}" for name in _PASSED_VARIABLES if os.environ.get(name)),
        f"python={shlex.quote(str(python))}",
        f"tune=({shlex.join(['-m', 'passsearch', 'tune', '--budget', f'{job.seconds:.1f}s', *job.tune_options])})",
    ]
    return "\n".join(lines) + "\n\n" + (DATA / "ray_on_slurm.sh").read_text()
