"""Checks a target's candidates on the CPU, where there is no GPU to replay them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from passsearch.compile.sandbox import Sandbox
from passsearch.compile.variant import KernelCompiler
from passsearch.emulate.executor import CpuExecutor, host_program
from passsearch.emulate.program import HostProgram
from passsearch.emulate.results import Failed, Finished
from passsearch.errors import DeclinedError
from passsearch.formats.blobs import BlobStore
from passsearch.formats.guard import Guard
from passsearch.formats.recipe import EXACT_FUSIONS, Fusion, Recipe
from passsearch.formats.recording import Recording
from passsearch.ir.summary import KernelSummary
from passsearch.replay.admission import refusal
from passsearch.replay.compare import relative_error
from passsearch.replay.executor import EXTREMES, PERTURBATIONS, Inputs
from passsearch.replay.floats import float_runs
from passsearch.replay.perturb import perturb, perturb_arguments
from passsearch.search.judge import WRITES_NOTHING
from passsearch.search.space import plain_recipe
from passsearch.search.targets import Sample, Target


@dataclass(frozen=True)
class _Case:
    recording: Recording
    # Contents in place of the recorded ones, by buffer.
    inputs: Mapping[int, bytes]
    expected: Mapping[int, bytes]


@dataclass(frozen=True)
class Checked:
    recordings: int
    perturbed_inputs: int


class CpuCheck:
    """The kernel's own IR must first give what the GPU recorded. Candidates must then equal it to the bit."""

    def __init__(
        self, target: Target, compiler: KernelCompiler, executor: CpuExecutor, store: BlobStore, sandbox: Sandbox
    ) -> None:
        self._target, self._compiler, self._executor, self._store = target, compiler, executor, store
        self._sandbox = sandbox
        self._summary: KernelSummary = compiler.summary(sandbox)
        self._cases: list[_Case] = []

    def open(self, sample: Sample, rtol: float) -> Fusion:
        """The fusion mode that is the baseline's. Raises DeclinedError where that cannot be shown."""
        modes = EXACT_FUSIONS if self._summary.has_products else EXACT_FUSIONS[:1]
        programs: dict[Fusion, HostProgram] = {}
        for mode in modes:
            if (program := self._program(plain_recipe(self._target, mode))) not in programs.values():
                programs[mode] = program
        results: dict[Fusion, list[Finished]] = {mode: [] for mode in programs}
        errors = dict.fromkeys(programs, 0.0)
        for recording in (other.recording for other in self._target.samples):
            for mode in list(errors):
                results[mode].append(self._run(programs[mode], recording, {}))
                errors[mode] = max(errors[mode], self._error(results[mode][-1], recording))
                if errors[mode] > rtol:
                    del errors[mode]
            if not errors:
                raise DeclinedError(_why_none_agrees(results))
        fusion, *rivals = sorted(errors, key=errors.__getitem__)
        pairs = zip(self._target.samples, results[fusion], strict=True)
        self._cases = [_Case(other.recording, {}, result.written) for other, result in pairs]
        perturbed = (self._perturbed(sample.recording, programs[fusion], inputs) for inputs in PERTURBATIONS)
        if case := next(filter(None, perturbed), None):
            self._cases.append(case)
            if not rtol and not all(self._agrees(programs[mode], case) for mode in rivals):
                raise DeclinedError("its recordings do not show which multiply-adds the baseline fuses")
        if not any(case.expected for case in self._cases):
            raise DeclinedError(WRITES_NOTHING)
        self._cases += filter(None, (self._perturbed(sample.recording, programs[fusion], kind) for kind in EXTREMES))
        return fusion

    def check(self, recipe: Recipe, guard: Guard) -> Checked:
        """Raises DeclinedError for a candidate that differs."""
        program = self._program(recipe)
        cases = [case for case in self._cases if not refusal(guard, case.recording)]
        if not all(self._agrees(program, case) for case in cases):
            raise DeclinedError("its results on the CPU differ from the original's")
        perturbed = sum(bool(case.inputs) for case in cases)
        return Checked(len(cases) - perturbed, perturbed)

    def _program(self, recipe: Recipe) -> HostProgram:
        return host_program(self._compiler, recipe, self._sandbox)

    def _run(self, program: HostProgram, recording: Recording, inputs: Mapping[int, bytes]) -> Finished:
        result = self._executor.run(program, recording, inputs=inputs)
        if isinstance(result, Failed):
            raise DeclinedError(f"it cannot be checked on the CPU: {result.detail}")
        return result

    def _agrees(self, program: HostProgram, case: _Case) -> bool:
        written = self._run(program, case.recording, case.inputs).written
        if not case.inputs or written.keys() != case.expected.keys():
            return written == case.expected
        # Perturbed inputs can yield NaNs, whose payloads mean nothing.
        return not any(
            self._difference(case.recording, index, case.expected[index], written[index]) for index in written
        )

    def _difference(self, recording: Recording, index: int, expected: bytes, found: bytes) -> float:
        runs = float_runs(recording, self._summary, recording.buffers[index], writing=True)
        return relative_error(
            np.frombuffer(expected, np.uint8), np.frombuffer(bytearray(found), np.uint8), runs, math.inf
        )

    def _error(self, result: Finished, recording: Recording) -> float:
        worst = 0.0
        for index, buffer in enumerate(recording.buffers):
            if buffer.after or index in result.written:
                after = (buffer.after.get(chunk, name) for chunk, name in enumerate(buffer.before))
                found = result.written.get(index) or b"".join(map(self._store.get, buffer.before))
                worst = max(worst, self._difference(recording, index, b"".join(map(self._store.get, after)), found))
        return worst

    def _perturbed(self, recording: Recording, reference: HostProgram, kind: Inputs) -> _Case | None:
        """None if there are no floats, or the kernel does not cope with this change to them."""
        inputs = {}
        for index, buffer in enumerate(recording.buffers):
            if runs := float_runs(recording, self._summary, buffer, writing=False):
                data = np.frombuffer(bytearray(b"".join(map(self._store.get, buffer.before))), np.uint8)
                perturb(data, runs, kind, buffer.address)
                inputs[index] = data.tobytes()
        arguments = perturb_arguments(list(map(bytes.fromhex, recording.launch.arguments)), self._summary, kind)
        changed = recording.replace(launch=recording.launch.replace(arguments=[a.hex() for a in arguments]))
        if inputs and isinstance(result := self._executor.run(reference, changed, inputs=inputs), Finished):
            return _Case(changed, inputs, result.written)
        return None


def _why_none_agrees(results: Mapping[Fusion, list[Finished]]) -> str:
    approximations = [name for found in results.values() for result in found for name in result.approximations]
    cause = f"the GPU approximates {approximations[0]}" if approximations else "the CPU does not give the GPU's bits"
    return f"{cause}, so it can be checked here only with --rtol"
