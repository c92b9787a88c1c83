"""Links a program with llvmlite and runs its blocks. It uses up the process that calls it."""

import ctypes
import math
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from passsearch.emulate import layout
from passsearch.emulate.lockstep import Words, join_lanes
from passsearch.emulate.memory import FILLER, Memory, map_ranges
from passsearch.emulate.program import HostProgram
from passsearch.emulate.results import Failed, Finished, Warp
from passsearch.formats.blobs import BlobStore
from passsearch.formats.recording import Buffer, Launch
from passsearch.nvidia.limits import WARP_SIZE

_LOG_WORDS = 1 << 18


@dataclass(frozen=True)
class Job:
    """`launch` has the program's own geometry, and `variables` a buffer for each of the program's."""

    program: HostProgram
    launch: Launch
    buffers: tuple[Buffer, ...]
    variables: tuple[Buffer, ...]
    store: BlobStore
    inputs: Mapping[int, bytes]
    blocks: Sequence[int]
    warps: tuple[Warp, ...]
    seconds: float


def run_job(job: Job) -> Finished | Failed:
    program, launch = job.program, job.launch
    memory = Memory(job.buffers, job.store, job.inputs)
    shared_bytes = program.dynamic_shared_offset + launch.shared_bytes
    _map_own_memory(program, launch, shared_bytes)
    threads = math.prod(launch.block)
    indices = np.stack(np.unravel_index(np.arange(threads), launch.block, order="F"), axis=1).astype(np.uint32)
    registers = (ctypes.c_uint32 * len(layout.REGISTERS))(*launch.block, 0, 0, 0, *launch.grid, launch.shared_bytes)
    approximated = np.zeros(len(program.approximations) + 1, np.uint8)
    cursors = np.zeros((layout.MAX_THREADS // WARP_SIZE, WARP_SIZE, 2), np.int64)
    symbols = {
        "emulate.indices": indices.ctypes.data,
        "emulate.registers": ctypes.addressof(registers),
        "emulate.approximated": approximated.ctypes.data,
        "emulate.logs": cursors.ctypes.data,
        **{variable.symbol: buffer.address for variable, buffer in zip(program.variables, job.variables, strict=True)},
    }
    engine = _link(program.object_code, symbols)
    entry = engine.get_function_address("emulate.schedule" if program.uses_fibers else "emulate.loop")
    run_block = ctypes.CFUNCTYPE(None, ctypes.c_uint32)(entry)
    logs = {warp: np.zeros((WARP_SIZE, _LOG_WORDS), np.int64) for warp in job.warps}
    (width, height, _), block_index = launch.grid, layout.REGISTERS.index("ctaid.x")
    # The kernel's own CPU time, so that a busy host makes no hang.
    signal.setitimer(signal.ITIMER_VIRTUAL, job.seconds)
    for block in job.blocks:
        registers[block_index : block_index + 3] = [block % width, block // width % height, block // width // height]
        if shared_bytes:
            ctypes.memset(layout.SHARED_BASE, FILLER, shared_bytes)
        if logs:
            _aim_cursors(cursors, {warp.index: log for warp, log in logs.items() if warp.block == block})
        run_block(threads)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    if address := memory.stray_write():
        return Failed("fault", f"it wrote to {address:#x}, which lies in no buffer")
    pairs = zip(program.variables, job.variables, strict=True)
    constants = [range(buffer.address, buffer.end) for variable, buffer in pairs if variable.is_constant_memory]
    return Finished(
        memory.written(),
        tuple(name for index, name in enumerate(program.approximations) if approximated[index]),
        tuple(join_lanes(warp, log, program.segments, constants) for warp, log in logs.items()),
    )


def _map_own_memory(program: HostProgram, launch: Launch, shared_bytes: int) -> None:
    map_ranges(
        [
            (layout.SHARED_BASE, layout.SHARED_BASE + shared_bytes),
            (layout.RESERVED_SHARED, layout.SHARED_BASE + layout.SHARED_LIMIT),
            (layout.ARGUMENTS_BASE, layout.ARGUMENTS_BASE + layout.ARGUMENTS_LIMIT),
            (layout.STACKS_BASE, layout.STACKS_END),
        ]
    )
    for extent, argument in zip(program.arguments, launch.arguments, strict=True):
        ctypes.memmove(layout.ARGUMENTS_BASE + extent.offset, bytes.fromhex(argument), extent.size)


def _aim_cursors(cursors: Words, logs: Mapping[int, Words]) -> None:
    cursors[:] = 0
    for index, log in logs.items():
        bounds = log.ctypes.data + log.strides[0] * np.arange(WARP_SIZE + 1)
        cursors[index, :, 0], cursors[index, :, 1] = bounds[:-1], bounds[1:]


def _link(object_code: bytes, symbols: Mapping[str, int]) -> Any:
    """The code lives as long as the returned engine."""
    # Here, so that a process that only sends jobs never loads llvmlite.
    from llvmlite import binding

    for name, address in symbols.items():
        binding.add_symbol(name, address)
    machine = binding.Target.from_default_triple().create_target_machine()
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    engine.add_object_file(binding.ObjectFileRef.from_data(object_code))
    engine.finalize_object()
    return engine
