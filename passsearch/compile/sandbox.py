"""Runs LLVM in child processes with time and memory limits.

LLVM's options are global to a process, and odd pipelines crash or hang it. So a server loads libLLVM
once, and its forks answer the calls. The pickles here only pass between our own processes.
"""

import contextlib
import gc
import importlib
import os
import pickle
import resource
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any, NamedTuple, ParamSpec, TypeVar

from passsearch.errors import CompileError, DeclinedError, PassSearchError
from passsearch.processes import DEFAULT_SECONDS, MEMORY_LIMIT, start_child, stop_child

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

# Nothing that LLVM makes is freed, so a fork that has grown by this much makes way for a new one.
_MOST_GROWTH_KILOBYTES = 96 << 10


class _Call(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    seconds: float
    shares_fork: bool


class Sandbox:
    """One call at a time. The server starts on first use.

    A new fork's page faults cost a short compile a quarter of its time. With `shares_forks`, calls follow one another
    in a fork, each with a new LLVM context and LLVM's own options.
    """

    def __init__(self, seconds: float = DEFAULT_SECONDS, module: str = __name__, shares_forks: bool = False) -> None:
        self.seconds = seconds
        self._module, self._shares_forks = module, shares_forks
        self._others: dict[str, Sandbox] = {}
        self._server: tuple[subprocess.Popen[bytes], Connection] | None = None

    def start(self) -> Connection:
        self._server = self._server or start_child(self._module)
        return self._server[1]

    def beside(self, module: str) -> "Sandbox":
        """A sandbox with another server, which has this one's time limit and closes with it."""
        other = self._others.setdefault(module, Sandbox(module=module))
        other.seconds = self.seconds
        return other

    def call(
        self, function: Callable[_Parameters, _Result], *args: _Parameters.args, **kwargs: _Parameters.kwargs
    ) -> _Result:
        try:
            connection = self.start()
            connection.send(_Call(function, args, kwargs, self.seconds, self._shares_forks))
            result: _Result | PassSearchError = connection.recv()
        except (EOFError, OSError) as error:
            self.close()
            raise CompileError("the process that runs LLVM ended") from error
        if isinstance(result, PassSearchError):
            raise result
        return result

    def close(self) -> None:
        if self._server:
            stop_child(*self._server)
        self._server = None
        for other in self._others.values():
            other.close()


class _Fork:
    """A copy of the server. It answers one call, or goes on while its calls allow that and end well."""

    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._pid = os.fork()
        if self._pid == 0:
            try:
                self._connection.close()
                _work(theirs, self._log.fileno())
            finally:
                os._exit(0)
        theirs.close()
        self.is_alive = True

    def answer(self, request: bytes) -> bytes:
        try:
            self._connection.send_bytes(request)
            answer, self.is_alive = self._connection.recv()
        except (EOFError, OSError):
            self._log.seek(0)
            reason = f"LLVM crashed: {self._log.readline(300).decode(errors='replace').strip() or 'no message'}"
            if self._end() == -signal.SIGALRM:
                reason = f"LLVM took over {pickle.loads(request).seconds:g} s"
            return pickle.dumps(CompileError(reason))
        if not self.is_alive:
            self._end()
        return bytes(answer)

    def _end(self) -> int:
        self.is_alive = False
        self._connection.close()
        self._log.close()
        return os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])


def _work(connection: Connection, log: int) -> None:
    os.dup2(log, 1)
    os.dup2(log, 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))
    most_kilobytes = _peak_kilobytes() + _MOST_GROWTH_KILOBYTES
    while True:
        call: _Call = connection.recv()
        answer, has_failed = _run(call)
        goes_on = call.shares_fork and not has_failed and _peak_kilobytes() < most_kilobytes
        connection.send((answer, goes_on))
        if not goes_on:
            return
        importlib.import_module("passsearch.llvm.c_api").llvm().start_afresh()
        os.ftruncate(log, os.lseek(log, 0, os.SEEK_SET))


def _run(call: _Call) -> tuple[bytes, bool]:
    signal.setitimer(signal.ITIMER_REAL, call.seconds)
    try:
        return pickle.dumps(call.function(*call.args, **call.kwargs)), False
    except PassSearchError as error:
        return pickle.dumps(error), not isinstance(error, DeclinedError)
    except Exception as error:
        return pickle.dumps(CompileError(f"the compile failed: {error!r}")), True
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _peak_kilobytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _serve(connection: Connection) -> None:
    # First, so that a libLLVM with its own C++ runtime gets that one. A call reports a failure to load.
    with contextlib.suppress(PassSearchError):
        importlib.import_module("passsearch.llvm.c_api").llvm()
    importlib.import_module("passsearch.compile.stages").warm_up()
    answer_calls(connection)


def answer_calls(connection: Connection) -> None:
    # A child's collector would touch all that is loaded, and so copy its pages.
    gc.freeze()
    fork = None
    with contextlib.suppress(EOFError, OSError):
        while True:
            request = connection.recv_bytes()
            if not (fork and fork.is_alive):
                # What this imports stays loaded for later forks.
                pickle.loads(request)
                fork = _Fork()
            connection.send_bytes(fork.answer(request))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
