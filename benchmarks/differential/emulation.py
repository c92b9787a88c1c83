"""What a launch leaves in memory, by the CPU executor. The original's own IR stands for nvcc's code."""

import contextlib
from collections.abc import Iterator

from benchmarks.differential.launches import MEMORY_BYTES
from benchmarks.differential.program import BASE, Program, Run, Subject
from passsearch.compile.sandbox import Sandbox
from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.emulate.executor import CpuExecutor, host_program
from passsearch.emulate.results import Failed
from passsearch.formats.recipe import Recipe
from passsearch.formats.recording import Buffer, memory_store

AS_WRITTEN = Recipe(route="llvm", fusion="source")


class Emulation:
    def __init__(self, program: Program, sandbox: Sandbox, executor: CpuExecutor) -> None:
        self._program, self._sandbox, self._executor = program, sandbox, executor
        unit = UnitCode.load(program.workspace, program.inventory.captures[0])
        self._compilers = {name: KernelCompiler(unit, kernel.code) for name, kernel in program.captured.items()}

    def run(self, subject: Subject, recipe: Recipe, wanted: bytes) -> Run:
        """Only the launches that are `wanted`."""
        code = host_program(self._compilers[subject.kernel.name], recipe, self._sandbox)
        memories, store = [], memory_store(self._program.workspace)
        for call, is_wanted in zip(subject.calls, wanted, strict=True):
            memories.append(image := subject.images[call.image])
            if is_wanted:
                buffer = Buffer(kind="device", address=BASE, size=MEMORY_BYTES, before=(store.put(image),))
                result = self._executor.run(code, self._program.recording(subject, call).replace(buffers=(buffer,)))
                if isinstance(result, Failed):
                    return Run(fault=result.detail)
                memories[-1] = result.written.get(0, image)
        return Run(wanted, memories)


@contextlib.contextmanager
def emulating(program: Program) -> Iterator[Emulation]:
    with (
        contextlib.closing(Sandbox()) as sandbox,
        contextlib.closing(CpuExecutor(memory_store(program.workspace))) as cpu,
    ):
        yield Emulation(program, sandbox, cpu)
