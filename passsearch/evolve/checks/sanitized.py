"""The process that compute-sanitizer watches: sanitized.py WORKSPACE FOLDER SYMBOL

The replay maps whole pages, in which an overrun goes unseen. Here each buffer is an allocation of its own size, and
the pointers to it move.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from cuda.bindings import driver as cuda

from passsearch.evolve.checks.sanitizer import READY
from passsearch.formats.recording import Buffer, Recording, memory_store
from passsearch.replay.driver import Gpu, call
from passsearch.replay.executor import Candidate
from passsearch.replay.floats import Bytes
from passsearch.replay.images import Images
from passsearch.replay.program import Program
from passsearch.workspace import Workspace

# An allocation's place within this many bytes is kept, and with it the alignment of every pointer into it.
_ALIGNMENT = 256


def relocate(data: Bytes, moves: Sequence[tuple[Buffer, int]]) -> None:
    """Moves every aligned word that points into a buffer, or just past it, to that buffer's new address."""
    words = data[: len(data) // 8 * 8].view(np.uint64)
    old = words.copy()
    for buffer, address in sorted(moves, key=lambda move: move[0].address):
        inside = (old >= buffer.address) & (old <= buffer.end)
        words[inside] = old[inside] - np.uint64(buffer.address) + np.uint64(address)


def _run(workspace: Workspace, recordings: Sequence[Recording], candidate: Candidate) -> None:
    gpu, buffers = Gpu(()), recordings[0].buffers
    images = Images(gpu, memory_store(workspace))
    places = {
        index: gpu.allocate(buffer.size + buffer.address % _ALIGNMENT) + buffer.address % _ALIGNMENT
        for index, buffer in enumerate(buffers)
        if buffer.kind != "variable"
    }
    moves = [(buffers[index], address) for index, address in places.items()]
    print(READY, flush=True)
    for recording in recordings:
        arguments = [np.frombuffer(bytearray.fromhex(argument), np.uint8) for argument in recording.launch.arguments]
        for argument in arguments:
            relocate(argument, moves)
        program = Program(candidate, recording, [argument.tobytes() for argument in arguments])
        for index, address in (program.addresses | places).items():
            data = images.read(buffers[index])
            if buffers[index].holds_pointers:
                relocate(data, moves)
            gpu.upload(address, data)
        gpu.queue_timed(0, program.function, program.launch, program.arguments)
        # racecheck reports nothing after only a wait for an event.
        call(cuda.cuCtxSynchronize)
    call(cuda.cuDevicePrimaryCtxRelease, call(cuda.cuCtxGetDevice))


if __name__ == "__main__":
    path, folder = map(Path, sys.argv[1:3])
    saved = [Recording.load(file) for file in sorted(folder.glob("*.json"))]
    _run(Workspace(path, path), saved, Candidate((folder / "kernel.cubin").read_bytes(), sys.argv[3]))
