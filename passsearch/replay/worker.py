"""The replay process. It imports little at first, so that the recorded addresses are still free."""

import contextlib
import os
import sys
import threading
import time
from multiprocessing.connection import Connection

from passsearch.errors import PassSearchError
from passsearch.replay.address_space import HEADROOM_BYTES, RESERVATION_BYTES, covering, hold, release


def _exit_with_parent(parent: int) -> None:
    # The main thread may be stuck behind an endless kernel, and never see the connection close.
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _serve(connection: Connection) -> None:
    ranges, needs_placeholders = connection.recv()
    padded = covering(((start, end + HEADROOM_BYTES) for start, end in ranges), RESERVATION_BYTES)
    held = [(start, end) for start, end in padded if needs_placeholders and hold(start, end)]
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
    from passsearch.replay.driver import AddressTakenError, CudaError
    from passsearch.replay.stage import Stage

    for start, end in held:
        release(start, end)
    workspace, stage = connection.recv(), None
    while True:
        method, arguments = connection.recv()
        try:
            stage = stage or Stage(workspace, ranges)
            connection.send(("done", getattr(stage, method)(*arguments)))
        except PassSearchError as error:
            connection.send(("error", error))
        except CudaError as error:
            connection.send(("taken" if isinstance(error, AddressTakenError) else "fault", str(error)))


if __name__ == "__main__":
    with contextlib.suppress(EOFError, OSError):
        _serve(Connection(int(sys.argv[1])))
    os._exit(0)
