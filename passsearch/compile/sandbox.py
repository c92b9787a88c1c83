"""Runs LLVM in child processes with time and memory limits.

LLVM's options are global to a process, and odd pipelines crash or hang it. So a server loads libLLVM
once, and forks for each call. The pickles here only pass between our own processes.
"""

import contextlib
import gc
import importlib
import os
import resource
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any, ParamSpec, TypeVar

from passsearch.errors import CompileError, PassSearchError
from passsearch.processes import DEFAULT_SECONDS, MEMORY_LIMIT, start_child, stop_child

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class Sandbox:
    """One call at a time. The server starts on first use."""

    def __init__(self, seconds: float = DEFAULT_SECONDS, module: str = __name__) -> None:
        self.seconds = seconds
        self._module = module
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
            connection.send((function, args, kwargs, self.seconds))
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


def _run_forked(function: Callable[..., Any], args: Any, kwargs: Any, seconds: float) -> Any:
    reader, writer = Pipe(duplex=False)
    with tempfile.TemporaryFile() as log, reader:
        child = os.fork()
        if child == 0:
            try:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                with contextlib.suppress(ValueError):
                    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))
                signal.setitimer(signal.ITIMER_REAL, seconds)
                writer.send(function(*args, **kwargs))
            except PassSearchError as error:
                writer.send(error)
            except Exception as error:
                writer.send(CompileError(f"the compile failed: {error!r}"))
            finally:
                os._exit(0)
        writer.close()
        try:
            result = reader.recv()
        except (EOFError, OSError):
            if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGALRM:
                return CompileError(f"LLVM took over {seconds:g} s")
            log.seek(0)
            return CompileError(f"LLVM crashed: {log.readline(300).decode(errors='replace').strip() or 'no message'}")
        os.waitpid(child, 0)
        return result


def _serve(connection: Connection) -> None:
    # First, so that a libLLVM with its own C++ runtime gets that one. A call reports a failure to load.
    with contextlib.suppress(PassSearchError):
        importlib.import_module("passsearch.llvm.c_api").llvm()
    importlib.import_module("passsearch.compile.stages").warm_up()
    answer_calls(connection)


def answer_calls(connection: Connection) -> None:
    # A child's collector would touch all that is loaded, and so copy its pages.
    gc.freeze()
    with contextlib.suppress(EOFError, OSError):
        while True:
            connection.send(_run_forked(*connection.recv()))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
