"""Runs MLIR in a process of its own, since its bindings bring another LLVM."""

import contextlib
import importlib
import sys
from multiprocessing.connection import Connection
from typing import Any

from passsearch.compile.sandbox import Sandbox, answer_calls
from passsearch.errors import DeclinedError
from passsearch.toolchain import INSTALL_MLIR, find_mlir

_SERVER = "passsearch.compile.mlir.server"
_JOBS = "passsearch.compile.mlir.bindings.jobs"


def call_mlir(sandbox: Sandbox, job: str, *arguments: object) -> Any:
    """`job` names a function of bindings/jobs.py, which this process must not import."""
    find_mlir()
    return sandbox.beside(_SERVER).call(_run_job, job, *arguments)


def _run_job(job: str, *arguments: object) -> Any:
    try:
        jobs = importlib.import_module(_JOBS)
    except ImportError as error:
        raise DeclinedError(f"MLIR's bindings do not load ({error}). {INSTALL_MLIR}") from error
    return getattr(jobs, job)(*arguments)


if __name__ == "__main__":
    # Once, so that no fork has to. A call reports a failure to load.
    with contextlib.suppress(ImportError):
        importlib.import_module(_JOBS)
    answer_calls(Connection(int(sys.argv[1])))
