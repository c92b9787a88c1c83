"""Tools and workers as child processes, with limits."""

import contextlib
import os
import resource
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from passsearch.errors import CompileError, first_error

MEMORY_LIMIT = 8 << 30
DEFAULT_SECONDS = 300.0
# A heap of huge pages. Faults on small ones take a third of a short run of ptxas.
_HUGE_HEAP = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=16777216"}


def start_child(module: str, **options: Any) -> tuple[subprocess.Popen[bytes], Connection]:
    """Starts `python -m module FD`, outside the terminal's process group. It ends when the connection closes."""
    ours, theirs = socket.socketpair()
    package_folder = str(Path(__file__).parents[1])
    search_path = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), package_folder)))
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": search_path},
            start_new_session=True,
            **options,
        )
    return process, Connection(ours.detach())


def stop_child(process: subprocess.Popen[bytes], connection: Connection) -> None:
    """Ends what `start_child` started, with whatever that has forked."""
    connection.close()
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def run_tool(command: Sequence[str | Path], seconds: float) -> str:
    """Returns what the tool printed."""
    tool, environment = Path(command[0]).name, {**_HUGE_HEAP, **os.environ}
    try:
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment
        ) as process:
            # It may have ended already, or have a lower limit.
            with contextlib.suppress(OSError, ValueError):
                resource.prlimit(process.pid, resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))
            try:
                output, _ = process.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                process.kill()
                raise CompileError(f"{tool} took over {seconds:g} s") from None
    except OSError as error:
        raise CompileError(f"{command[0]} did not start: {error.strerror}") from error
    if process.returncode:
        raise CompileError(f"{tool} failed: {first_error(output)}")
    return output
