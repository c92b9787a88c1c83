"""Recordings and an executor for hosts without a GPU. All times here are simulated."""

import json
import os
import random
import zlib

from passsearch.evaluate.builder import Builder
from passsearch.formats.capture import code_store
from passsearch.formats.named import Named
from passsearch.formats.project.tolerance import LEAST_ERROR
from passsearch.formats.recording import Buffer, Launch, Recording, memory_store
from passsearch.formats.results.profile import Profile, ProfileRow
from passsearch.formats.results.trials import TrialStore
from passsearch.replay.executor import Baseline, Outcome, Race
from tests.cluster import wait_until

BASE = 0x7F0000000000


def word(value, size=8):
    return value.to_bytes(size, "little", signed=True).hex()


def add_recording(project, name, n=1024, block=(128, 1, 1), nanoseconds=1000, ordinal=1, arch=None):
    """A launch of a kernel whose parameters are two arrays and their length."""
    kernel, store = project.kernel(name, arch), memory_store(project.workspace)
    zeros, ones = store.put(bytes(4096)), store.put(b"\1" * 4096)
    launch = Launch(grid=(n // block[0], 1, 1), block=block, arguments=(word(BASE), word(BASE + 8192), word(n, 4)))
    buffers = (
        Buffer(kind="device", address=BASE, size=4096, before=(zeros,), after={0: ones}),
        Buffer(kind="device", address=BASE + 8192, size=4096, before=(ones,)),
    )
    identity, symbol = kernel.identity, kernel.code.mangled
    recording = Recording(
        kernel=identity, symbol=symbol, cubin=kernel.capture.cubin, ordinal=ordinal, launch=launch, buffers=buffers
    )
    stem = f"{identity.key}.{n}.{block[0]}.{ordinal}"
    recording.save(project.workspace.recordings / f"{stem}.json")
    row = ProfileRow(
        symbol=symbol, kernel=identity.key, grid=launch.grid, block=block, launches=1, nanoseconds=nanoseconds
    )
    Profile(command=("app",), rows=(row,)).save(project.workspace.profiles / f"{stem}.json")
    return recording


class SimulatedExecutor:
    """Stands in for the GPU: a cubin's time and fate follow from its checksum."""

    builder = Builder

    def __init__(self, workspace, recordings):
        self.noise = random.Random(0)

    def device(self):
        return "simulated GPU", 90

    def baseline(self, case):
        return Baseline("ok", 100.0)

    def time(self, candidate):
        return 40.0 + zlib.crc32(candidate.cubin) % 50

    def evaluate(self, case, candidate, rtol, time_below):
        return Outcome("ok", self.time(candidate))

    def race(self, case, candidate):
        def runs(time):
            return tuple(time * self.noise.uniform(0.98, 1.02) for _ in range(21))

        return Race(runs(100.0), runs(self.time(candidate)))

    def close(self):
        pass


class ReshapingExecutor(SimulatedExecutor):
    """Only a new block shape helps."""

    def time(self, candidate):
        return 50.0 if candidate.guard.reshape else 100.0


class SlowTileBuilder(Builder):
    """One combination of declared parameters takes as long as 150 other recipes.

    It counts them, since in a fixed time a fast host would reach a turn's limit on trials.
    """

    def build(self, key, recipe, *arguments):
        if recipe.parameters == {"TILE": 128, "PER_THREAD": 4}:
            stores = self._workspace.trials
            wait_until(lambda: sum(1 for path in stores.glob("*.jsonl") for _ in TrialStore(path)) >= 150)
        return super().build(key, recipe, *arguments)


class SlowTileExecutor(SimulatedExecutor):
    builder = SlowTileBuilder


class NotNullExecutor(SimulatedExecutor):
    """Only the example transform helps, and only for the second argument."""

    def time(self, candidate):
        return 50.0 if Named(name="not-null", options={"parameter": 1}) in candidate.guard.conditions else 100.0


class NoisyExecutor(SimulatedExecutor):
    """Every candidate is as fast as the baseline, but single timings are lucky by up to a tenth."""

    def time(self, candidate):
        return 100.0

    def evaluate(self, case, candidate, rtol, time_below):
        return Outcome("ok", self.noise.uniform(90, 100))


class AtomicExecutor(SimulatedExecutor):
    """Every kernel's results vary by 1e-7, both absolutely and relatively."""

    def error(self, case):
        return LEAST_ERROR if case.atol >= 1e-7 else 1e-7

    def baseline(self, case):
        return Baseline("unstable", 100.0, self.error(case))

    def evaluate(self, case, candidate, rtol, time_below):
        return Outcome("ok" if self.error(case) <= rtol else "wrong", self.time(candidate), self.error(case))


class TreacherousExecutor(SimulatedExecutor):
    """The fastest candidates are wrong on perturbed inputs, and others fault or hang."""

    def evaluate(self, case, candidate, rtol, time_below):
        time = self.time(candidate)
        if case.inputs == "recorded":
            self.is_thorough = time_below == float("inf")
        # The thorough trials that open a search pass, so that chance does not close the LLVM route.
        if self.is_thorough:
            return Outcome("ok", max(time, 55))
        if time < 55 and case.inputs != "recorded":
            return Outcome("wrong", time, 1.0, "its output differs")
        return Outcome({80: "fault", 81: "fault", 82: "hang", 83: "hang"}.get(int(time), "ok"), time)


class NodeExecutor(SimulatedExecutor):
    """A GPU of a simulated cluster. SIMULATED_GPUS gives each device's capability and slowness, by its number."""

    def __init__(self, workspace, recordings):
        super().__init__(workspace, recordings)
        self.workspace, self.number = workspace, os.environ["CUDA_VISIBLE_DEVICES"]
        self.capability, self.slowness = json.loads(os.environ["SIMULATED_GPUS"])[self.number]

    def device(self):
        return f"simulated sm_{self.capability}", self.capability

    def baseline(self, case):
        assert case.recording.kernel.arch == f"sm_{self.capability}"
        assert code_store(self.workspace).get(case.recording.cubin)
        assert all(memory_store(self.workspace).get(name) for b in case.recording.buffers for name in b.before)
        with open(os.environ["SIMULATED_LOG"], "a") as log:
            print(json.dumps([self.number, os.getpid(), str(self.workspace.path), case.recording.symbol]), file=log)
        return Baseline("ok", 100.0 * self.slowness)

    def evaluate(self, case, candidate, rtol, time_below):
        return Outcome("ok", self.time(candidate) * self.slowness)
