"""An executor that really runs rewrites, on the CPU. Its times are simulated: a warp's global memory accesses."""

import contextlib
import zlib
from dataclasses import replace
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
from passsearch.replay.compare import relative_error
from passsearch.replay.executor import Baseline, Candidate, Outcome, Race, differs_on
from passsearch.replay.floats import float_runs
from passsearch.replay.perturb import perturb, perturb_arguments, perturbed_runs
from tests.recordings import BASE


def add_launch(project, name, grid, block, *arguments, **settings):
    """Arguments are numpy's arrays and scalars, and tuples of them for structs."""
    kernel = project.kernel(name) if isinstance(name, str) else name
    store, buffers = memory_store(project.workspace), []

    def encoded(argument):
        if isinstance(argument, tuple):
            return b"".join(map(encoded, argument))
        if isinstance(argument, np.ndarray):
            data, address = argument.tobytes(), BASE + (len(buffers) + 1 << 24)
            chunks = [store.put(data[start : start + CHUNK_BYTES]) for start in range(0, len(data), CHUNK_BYTES)]
            buffers.append(Buffer(kind="device", address=address, size=len(data), before=chunks))
            argument = np.uint64(address)
        return argument.tobytes()

    words = [encoded(argument).hex() for argument in arguments]
    launch, code = (
        Launch(grid=grid, block=block, arguments=words, **settings),
        {"symbol": kernel.code.mangled, "cubin": kernel.capture.cubin},
    )
    recording = Recording(kernel=kernel.identity, ordinal=1, launch=launch, buffers=buffers, **code)
    recording.save(project.workspace.recordings / f"{kernel.identity.key}.{grid[0]}.json")


@contextlib.contextmanager
def emulation(project, sandbox, monkeypatch, seconds=3):
    """Yields an executor's factory. A candidate is only a cubin, so the compiler is watched for each one's bitcode."""
    workspace, store = project.workspace, memory_store(project.workspace)
    bitcodes, plain, compilers, cpu = {}, {}, {}, CpuExecutor(store)
    for kernel in project.inventory.kernels:
        original = Candidate(code_store(workspace).get(kernel.capture.cubin), kernel.code.mangled)
        compilers[original] = KernelCompiler(UnitCode.load(workspace, kernel.capture), kernel.code)
    compile_unit, assemble = FrontEnd.compile, RewriteCompiler._assembled

    def with_bitcode(self, text, *_, **__):
        ptx, bitcode = compile_unit(self, text, True)
        module = PtxModule(ptx)
        bitcodes.update({module.subset([entry.name]): bitcode for entry in module.entries})
        return ptx, bitcode

    def remembered(self, unit, *arguments, **options):
        compiled = assemble(self, unit, *arguments, **options)
        code = replace(UnitCode.load(workspace, unit.capture), ptx_text=compiled.ptx, bitcode=bitcodes[compiled.ptx])
        compilers.setdefault(compiled.candidate, KernelCompiler(code, compiled.code))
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

    def contents(case, buffer):
        data = np.frombuffer(bytearray(b"".join(map(store.get, buffer.before))), np.uint8)
        perturb(data, perturbed_runs(case, buffer), case.inputs, buffer.address)
        return data

    def run(case, code=None):
        recording = case.recording
        code = code or Candidate(code_store(workspace).get(recording.cubin), recording.symbol)
        if (case.key, code) not in results:
            inputs = {index: contents(case, buffer).tobytes() for index, buffer in enumerate(recording.buffers)}
            if case.inputs != "recorded":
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

    def differ(case, *outcomes):
        def error(index, buffer):
            sides = (np.frombuffer(bytearray(o.written.get(index, contents(case, buffer))), np.uint8) for o in outcomes)
            return relative_error(*sides, float_runs(case.recording, case.summary, buffer, writing=True), 0)

        return any(error(*item) for item in enumerate(case.recording.buffers))

    class Executor:
        """The inner search's variants are not run. They have 5 to 10% more speed than their source."""

        def __init__(self, workspace, recordings):
            pass

        def device(self):
            return "CPU executor", 90

        def baseline(self, case):
            runs = [perturbed_runs(case, buffer) for buffer in case.recording.buffers]
            if case.inputs != "recorded" and not (any(runs) or case.summary.floats):
                return Baseline("no-floats")
            if isinstance(result := run(case), Failed):
                return Baseline(result.status)
            return Baseline("ok" if result.written else "writes-nothing", time(result))

        def evaluate(self, case, candidate, rtol, time_below):
            if candidate.cubin in plain:
                return Outcome(
                    "ok", time(run(case, plain[candidate.cubin])) / (1.05 + zlib.crc32(candidate.cubin) % 6 / 100)
                )
            result = run(case, candidate)
            if isinstance(result, Failed):
                return Outcome(result.status, detail=result.detail)
            if differ(case, run(case), result):
                return Outcome("wrong", detail=differs_on(case.inputs))
            return Outcome("ok", time(result))

        def race(self, case, candidate):
            return Race((time(run(case)),) * 7, (self.evaluate(case, candidate, 0, 0).microseconds,) * 7)

        def close(self):
            pass

    with contextlib.closing(cpu):
        yield Executor
