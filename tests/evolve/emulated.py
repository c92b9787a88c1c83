"""An executor that really runs rewrites, on the CPU. Its times are simulated: a warp's global memory accesses."""

import contextlib
import zlib
from functools import cache

import numpy as np

from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.emulate.executor import CpuExecutor, host_program
from passsearch.emulate.results import Failed, Warp
from passsearch.evaluate.builder import Builder, Built
from passsearch.evolve.source.compiler import RewriteCompiler
from passsearch.evolve.source.front_end import FrontEnd
from passsearch.formats.capture import code_store
from passsearch.formats.recording import CHUNK_BYTES, Buffer, Launch, Recording, memory_store
from passsearch.nvidia.ptx import PtxModule
from passsearch.replay.executor import Baseline, Outcome, Race
from passsearch.replay.floats import float_runs
from passsearch.replay.perturb import perturb, perturb_arguments
from tests.recordings import BASE


def add_launch(project, name, grid, block, *arguments):
    """Arguments are numpy's arrays and scalars."""
    kernel, store, buffers, words = project.kernel(name), memory_store(project.workspace), [], []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            data, address = argument.tobytes(), BASE + (len(buffers) + 1 << 24)
            chunks = [store.put(data[start : start + CHUNK_BYTES]) for start in range(0, len(data), CHUNK_BYTES)]
            buffers.append(Buffer(kind="device", address=address, size=len(data), before=chunks))
            argument = np.uint64(address)
        words.append(argument.tobytes().hex())
    launch, code = (
        Launch(grid=grid, block=block, arguments=words),
        {"symbol": kernel.code.mangled, "cubin": kernel.capture.cubin},
    )
    recording = Recording(kernel=kernel.identity, ordinal=1, launch=launch, buffers=buffers, **code)
    recording.save(project.workspace.recordings / f"{kernel.identity.key}.{grid[0]}.json")


@contextlib.contextmanager
def emulation(project, name, sandbox, monkeypatch, seconds=0.5):
    """Yields an executor's factory. A candidate is only a cubin, so the compiler is watched for each one's bitcode."""
    kernel, store = project.kernel(name), memory_store(project.workspace)
    original, cubin = (
        UnitCode.load(project.workspace, kernel.capture),
        code_store(project.workspace).get(kernel.capture.cubin),
    )
    bitcodes, plain, compilers = {}, {}, {cubin: KernelCompiler(original, kernel.code)}
    compile_unit, assemble, cpu = FrontEnd.compile, RewriteCompiler._assembled, CpuExecutor(store)

    def with_bitcode(self, text, *_, **__):
        ptx, bitcode = compile_unit(self, text, True)
        bitcodes[PtxModule(ptx).subset([kernel.code.mangled])] = bitcode
        return ptx, bitcode

    def remembered(self, *arguments, **options):
        compiled = assemble(self, *arguments, **options)
        unit = UnitCode(
            **{
                **vars(UnitCode.load(project.workspace, kernel.capture)),
                "ptx_text": compiled.ptx,
                "bitcode": bitcodes[compiled.ptx],
            }
        )
        compilers[compiled.candidate.cubin] = KernelCompiler(unit, compiled.code)
        return compiled

    build = Builder.build

    def attributed(self, key, *arguments, **options):
        built = build(self, key, *arguments, **options)
        if isinstance(built, Built):
            wanted = self._kernels[key].code.hash
            plain[built.candidate.cubin] = next(
                code for code in list(compilers) if compilers[code].kernel.hash == wanted
            )
        return built

    monkeypatch.setattr(Builder, "build", attributed)
    monkeypatch.setattr(FrontEnd, "compile", with_bitcode)
    monkeypatch.setattr(RewriteCompiler, "_assembled", remembered)
    program = cache(lambda code: host_program(compilers[code], None, sandbox, traces=True))
    results = {}

    def run(case, code):
        if (case.key, code) not in results:
            recording, inputs = case.recording, {}
            if case.inputs != "recorded":
                for index, buffer in enumerate(recording.buffers):
                    data = np.frombuffer(bytearray(b"".join(map(store.get, buffer.before))), np.uint8)
                    perturb(data, float_runs(recording, case.summary, buffer, writing=False), case.inputs, index)
                    inputs[index] = data.tobytes()
                arguments = perturb_arguments(
                    list(map(bytes.fromhex, recording.launch.arguments)), case.summary, case.inputs
                )
                recording = recording.replace(launch=recording.launch.replace(arguments=[a.hex() for a in arguments]))
            blocks = range(np.prod(recording.launch.grid))
            results[case.key, code] = cpu.run(
                program(code), recording, blocks=blocks, warps=[Warp(0)], inputs=inputs, seconds=seconds
            )
        return results[case.key, code]

    def time(result):
        return 1.0 + sum(len(found.addresses) for found in result.traces[0].accesses if found.space == "global")

    def numbers(result):
        """One NaN is as good as another."""
        arrays = {index: np.frombuffer(data, np.float32) for index, data in result.written.items()}
        return {index: np.where(np.isnan(array), np.nan, array).tobytes() for index, array in arrays.items()}

    class Executor:
        """The inner search's variants are not run. They have 5 to 10% more speed than their source."""

        def __init__(self, workspace, recordings):
            pass

        def device(self):
            return "CPU executor", 90

        def baseline(self, case):
            result = run(case, cubin)
            return Baseline(result.status) if isinstance(result, Failed) else Baseline("ok", time(result))

        def evaluate(self, case, candidate, rtol, time_below):
            if candidate.cubin in plain:
                return Outcome(
                    "ok", time(run(case, plain[candidate.cubin])) / (1.05 + zlib.crc32(candidate.cubin) % 6 / 100)
                )
            result = run(case, candidate.cubin)
            if isinstance(result, Failed):
                return Outcome(result.status, detail=result.detail)
            if numbers(result) != numbers(run(case, cubin)):
                return Outcome("wrong", detail=f"its output differs on {case.inputs} inputs")
            return Outcome("ok", time(result))

        def race(self, case, candidate):
            return Race((time(run(case, cubin)),) * 7, (self.evaluate(case, candidate, 0, 0).microseconds,) * 7)

        def close(self):
            pass

    with contextlib.closing(cpu):
        yield Executor
