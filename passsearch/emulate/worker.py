"""The process that holds llvmlite. It forks for each job, so a kernel can harm nothing but its own run."""

import contextlib
import os
import resource
import signal
import sys
from multiprocessing.connection import Connection, Pipe

from llvmlite import binding

from passsearch.emulate.launch import Job, run_job
from passsearch.emulate.layout import Stop
from passsearch.emulate.results import Failed, Finished

_ENDINGS: dict[int, Failed] = {
    Stop.DEADLOCK: Failed("deadlock", "every thread of a block waits at a barrier or warp operation"),
    Stop.TRAP: Failed("fault", "it trapped"),
    Stop.ASSERTION: Failed("fault", "an assertion failed"),
    -signal.SIGSEGV: Failed("fault", "it touched memory that is not mapped"),
    -signal.SIGFPE: Failed("fault", "an integer division had no result"),
}


def _run_forked(job: Job) -> Finished | Failed | Exception:
    reader, writer = Pipe(duplex=False)
    child = os.fork()
    if child == 0:
        try:
            writer.send(run_job(job))
        except Exception as error:
            writer.send(error)
        finally:
            os._exit(0)
    writer.close()
    result: Finished | Failed | Exception | None = None
    with reader, contextlib.suppress(EOFError, OSError):
        result = reader.recv()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == -signal.SIGVTALRM:
        return Failed("hang", f"no end after {job.seconds:g} s")
    return result or _ENDINGS.get(status, Failed("fault", f"its process ended with status {status}"))


def _serve(connection: Connection) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    # The host's code calls these for what it has no instruction for, such as exp2 and 128-bit division.
    for library in ("libm.so.6", "libgcc_s.so.1"):
        binding.load_library_permanently(library)
    with contextlib.suppress(EOFError, OSError):
        while True:
            connection.send(_run_forked(connection.recv()))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
