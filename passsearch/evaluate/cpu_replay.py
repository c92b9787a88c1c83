"""Runs the checker's cases on the CPU executor, where there is no GPU. It times nothing."""

import math
from collections.abc import Mapping

import numpy as np

from passsearch.emulate.executor import CpuExecutor
from passsearch.emulate.program import HostProgram
from passsearch.emulate.results import Failed, Finished
from passsearch.formats.blobs import BlobStore
from passsearch.formats.recording import Buffer
from passsearch.replay.compare import relative_error
from passsearch.replay.executor import Baseline, Case, Inputs, Outcome
from passsearch.replay.floats import Bytes, float_runs
from passsearch.replay.perturb import perturb, perturb_arguments, perturbed_runs


class CpuReplay:
    """`reference` stands for the baseline. `rtol` is how far it may be from what the GPU recorded."""

    def __init__(self, reference: HostProgram, executor: CpuExecutor, store: BlobStore, rtol: float) -> None:
        self._reference, self._executor, self._store, self._rtol = reference, executor, store, rtol
        self._expected: dict[tuple[str, Inputs], Mapping[int, bytes]] = {}
        # The approximate instructions that the reference has run.
        self.approximations: list[str] = []

    def baseline(self, case: Case) -> Baseline:
        """On recorded inputs, `noise` is the reference's error against the GPU."""
        recording = case.recording
        if case.inputs != "recorded" and not self._inputs(case):
            return Baseline("no-floats")
        if isinstance(result := self._run(self._reference, case), Failed):
            return Baseline("hang" if result.status == "hang" else "fault", detail=result.detail)
        self._expected[case.key], error = result.written, 0.0
        self.approximations += result.approximations
        if case.inputs == "recorded" and not recording.launch.in_graph:
            recorded = {
                index: self._read(b, after=True).tobytes() for index, b in enumerate(recording.buffers) if b.after
            }
            error = self._error(case, recorded, result.written)
        return Baseline(
            "unfaithful" if error > self._rtol else "ok" if result.written else "writes-nothing", noise=error
        )

    def evaluate(self, case: Case, candidate: HostProgram, rtol: float, time_below: float) -> Outcome:
        if isinstance(result := self._run(candidate, case), Failed):
            return Outcome("hang" if result.status == "hang" else "fault", detail=f"on the CPU, {result.detail}")
        error = self._error(case, self._expected[case.key], result.written)
        if error > rtol:
            return Outcome("wrong", error=min(error, 1e300), detail="its results on the CPU differ from the original's")
        return Outcome("ok", error=error)

    def _run(self, program: HostProgram, case: Case) -> Finished | Failed:
        recording, launch = case.recording, case.recording.launch
        if case.inputs != "recorded":
            arguments = perturb_arguments(list(map(bytes.fromhex, launch.arguments)), case.summary, case.inputs)
            recording = recording.replace(launch=launch.replace(arguments=[argument.hex() for argument in arguments]))
        return self._executor.run(program, recording, inputs=self._inputs(case))

    def _inputs(self, case: Case) -> dict[int, bytes]:
        """Contents in place of the recorded ones, by buffer."""
        inputs = {}
        for index, buffer in enumerate(case.recording.buffers):
            if runs := perturbed_runs(case, buffer):
                perturb(data := self._read(buffer), runs, case.inputs, buffer.address)
                inputs[index] = data.tobytes()
        return inputs

    def _read(self, buffer: Buffer, after: bool = False) -> Bytes:
        names = (buffer.after.get(chunk, name) if after else name for chunk, name in enumerate(buffer.before))
        return np.frombuffer(bytearray(b"".join(map(self._store.get, names))), np.uint8)

    def _error(self, case: Case, expected: Mapping[int, bytes], written: Mapping[int, bytes]) -> float:
        worst = 0.0
        for index in (index for index in {*expected, *written} if expected.get(index) != written.get(index)):
            buffer = case.recording.buffers[index]
            before = self._inputs(case).get(index) or self._read(buffer).tobytes()
            sides = (np.frombuffer(bytearray(side.get(index, before)), np.uint8) for side in (expected, written))
            runs = float_runs(case.recording, case.summary, buffer, writing=True)
            worst = max(worst, relative_error(next(sides), next(sides), runs, math.inf, case.atol))
        return worst
