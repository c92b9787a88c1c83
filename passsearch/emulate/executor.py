"""Runs a kernel, or what a recipe makes of it, on the CPU."""

import math
import platform
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection

from passsearch.compile.sandbox import Sandbox
from passsearch.compile.variant import KernelCompiler
from passsearch.emulate.launch import Job
from passsearch.emulate.memory import AddressTakenError
from passsearch.emulate.program import HostProgram
from passsearch.emulate.results import Failed, Finished, Warp
from passsearch.emulate.translate import DeviceIr, translate
from passsearch.errors import DeclinedError, PassSearchError
from passsearch.formats.blobs import BlobStore
from passsearch.formats.recipe import Recipe
from passsearch.formats.recording import Recording
from passsearch.guard.admission import launched
from passsearch.llvm.module import Target
from passsearch.nvidia.limits import WARP_SIZE
from passsearch.nvidia.names import stable_name
from passsearch.nvidia.ptx import PtxModule
from passsearch.processes import start_child, stop_child
from passsearch.transforms.registry import launch_maps

DEFAULT_SECONDS = 60.0
_ADDRESS_ATTEMPTS = 3
_BYTE_TABLE = re.compile(r"\.b8 [^=]*= \{(\d+(?:,\s*\d+)*)\}")


def device_ir(kernel: KernelCompiler, recipe: Recipe | None, sandbox: Sandbox) -> DeviceIr:
    """Without a recipe, the original as it was prepared: no multiply and add is fused in it."""
    if recipe and recipe.route != "llvm":
        raise DeclinedError(f"the CPU executor runs LLVM IR, and the {recipe.route} route has only PTX")
    code = kernel.optimised_ir(recipe, sandbox).encode() if recipe else kernel.original_ir(sandbox)
    ptx, symbol = kernel.unit.ptx, kernel.kernel.mangled
    target, flushes = Target(ptx.target, ptx.version), kernel.unit.arithmetic.flush_denormals
    return DeviceIr(code, symbol, target, ptx.symbols[symbol].parameters, flushes, _literals(ptx))


def _literals(ptx: PtxModule) -> dict[str, bytes]:
    tables = ((symbol, _BYTE_TABLE.search(symbol.text)) for symbol in ptx.items if symbol.is_literal)
    # PTX leaves out the zeros at a table's end.
    return {s.name: bytes(map(int, table[1].split(","))).ljust(s.size, b"\0") for s, table in tables if table}


def host_program(kernel: KernelCompiler, recipe: Recipe | None, sandbox: Sandbox, traces: bool = False) -> HostProgram:
    """Raises DeclinedError for an unsafe recipe or code that the CPU cannot run, and CompileError where LLVM fails."""
    if platform.machine() != "x86_64":
        raise DeclinedError("the CPU executor needs an x86-64 host")
    program = sandbox.call(translate, device_ir(kernel, recipe, sandbox), traces)
    return replace(program, launch_maps=tuple(launch_maps(recipe))) if recipe else program


class CpuExecutor:
    """One run at a time. The worker starts on first use."""

    def __init__(self, store: BlobStore) -> None:
        self._store = store
        self._worker: tuple[subprocess.Popen[bytes], Connection] | None = None

    def run(
        self,
        program: HostProgram,
        recording: Recording,
        *,
        blocks: Sequence[int] | None = None,
        warps: Sequence[Warp] = (),
        inputs: Mapping[int, bytes] | None = None,
        seconds: float = DEFAULT_SECONDS,
    ) -> Finished | Failed:
        """The caller sees to it that the recipe's guard admits the recording.

        `blocks` are those to run, in the program's own grid: by default all, or just those of the traced `warps`.
        `inputs` replaces the contents of buffers, by their index.
        """
        if not (launch := launched(program.launch_maps, recording.launch)):
            return Failed("unsupported", "the new shape does not divide the grid")
        if [len(argument) // 2 for argument in launch.arguments] != [extent.size for extent in program.arguments]:
            return Failed("unsupported", "the recording's arguments are not this kernel's")
        recorded = {stable_name(buffer.name): buffer for buffer in recording.buffers if buffer.kind == "variable"}
        if missing := [v.name for v in program.variables if stable_name(v.name) not in recorded]:
            return Failed("unsupported", f"the recording lacks the variable {missing[0]}")
        if blocks is None:
            blocks = sorted({warp.block for warp in warps}) if warps else range(math.prod(launch.grid))
        job = Job(
            program=program,
            launch=launch,
            buffers=recording.buffers,
            variables=tuple(recorded[stable_name(variable.name)] for variable in program.variables),
            store=self._store,
            inputs=inputs or {},
            blocks=blocks,
            warps=tuple(warps),
            seconds=seconds,
        )
        _check_choices(job)
        for _ in range(_ADDRESS_ATTEMPTS):
            try:
                return self._send(job)
            except AddressTakenError as error:
                # Each new process is laid out differently.
                self.close()
                failure = Failed("unsupported", str(error))
        return failure

    def close(self) -> None:
        if self._worker:
            stop_child(*self._worker)
        self._worker = None

    def _send(self, job: Job) -> Finished | Failed:
        self._worker = self._worker or start_child("passsearch.emulate.worker")
        try:
            self._worker[1].send(job)
            result: Finished | Failed | Exception = self._worker[1].recv()
        except (EOFError, OSError) as error:
            self.close()
            raise PassSearchError("the CPU executor's process ended. Check that llvmlite is installed.") from error
        if isinstance(result, Exception):
            raise result
        return result


def _check_choices(job: Job) -> None:
    if job.blocks and not 0 <= min(job.blocks) <= max(job.blocks) < math.prod(job.launch.grid):
        raise ValueError("a chosen block lies outside the grid")
    if job.warps and not job.program.segments:
        raise ValueError("the program was not made for tracing")
    threads = math.prod(job.launch.block)
    if any(warp.block not in job.blocks or not 0 <= warp.index * WARP_SIZE < threads for warp in job.warps):
        raise ValueError("a traced warp does not run")
    if any(len(contents) != job.buffers[index].size for index, contents in job.inputs.items()):
        raise ValueError("an input has another size than its buffer")
