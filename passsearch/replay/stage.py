"""Runs, checks and times kernels on recorded memory. It lives in the worker process."""

import contextlib
import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from passsearch.formats.capture import code_store
from passsearch.formats.document import Dim3
from passsearch.formats.recording import Recording, memory_store
from passsearch.replay.address_space import Range
from passsearch.replay.compare import relative_error
from passsearch.replay.driver import Gpu
from passsearch.replay.executor import LONG_MICROSECONDS, Baseline, Candidate, Case, Inputs, Outcome, Race, differs_on
from passsearch.replay.fences import fences
from passsearch.replay.floats import float_runs
from passsearch.replay.images import Images
from passsearch.replay.perturb import perturb_arguments, perturbed_runs
from passsearch.replay.program import Module, Program
from passsearch.replay.textures import Textures
from passsearch.workspace import Workspace

CaseKey = tuple[str, Inputs]

_FENCE_BYTE = 0xA5
_STRAY_WRITE = "it writes outside its buffers"
_REPEATS_FOR_STABILITY = 3
# Each is a least count, a greatest count, and the GPU time to aim for in microseconds.
_TRIAL_RUNS = (1, 9, 3_000)
_RACE_ROUNDS = (7, 101, 60_000)
# On a busy host a run can seem many times slower than it is, so a candidate this quick gets a second chance.
_CHEAP_MICROSECONDS = 3_000
# For a long kernel whose candidate is so many times faster that no noise could explain it.
_CLEAR_LEAD, _CLEAR_ROUNDS = 2, 3


@dataclass
class Scene:
    """A case on the GPU. Buffers are known by their index in the recording."""

    case: Case
    arguments: list[bytes]
    original: Program
    before: list[int]
    expected: dict[int, int] = field(default_factory=dict)
    baseline: Baseline = field(default_factory=lambda: Baseline("ok"))
    # Whether timed runs go without restoring, which would push the kernel's data out of the cache.
    runs_on: bool = False
    fences: list[Range] = field(default_factory=list)
    fence_byte: int = _FENCE_BYTE


class Stage:
    def __init__(self, workspace: Workspace, ranges: Sequence[Range]) -> None:
        self._gpu = Gpu(ranges)
        self._code = code_store(workspace)
        self._images = Images(self._gpu, memory_store(workspace))
        self._textures = Textures(memory_store(workspace))
        self._scenes: dict[CaseKey, Scene] = {}
        self._originals: dict[tuple[object, ...], Module] = {}
        # The scene whose unwritten buffers are known to be in place.
        self._current: Scene | None = None
        # What a fence is compared with, by its byte.
        self._fence_images: dict[int, int] = {}

    def device(self) -> tuple[str, int]:
        return self._gpu.describe()

    def load(self, case: Case) -> list[CaseKey]:
        """Puts a case's memory on the GPU. Returns the cases that are now loaded."""
        recording = case.recording
        # The buffers themselves, their first state, and at most as much of the baseline's output.
        if self._gpu.free_bytes() < 3 * sum(buffer.size for buffer in recording.buffers):
            while self._originals:
                self._originals.popitem()[1].close()
            self._scenes.clear()
            self._images.clear()
            self._textures.clear()
        spans = [(b.address, b.end) for b in recording.buffers if b.kind != "variable"]
        self._gpu.map_at(spans)
        arguments = recorded = [bytes.fromhex(argument) for argument in recording.launch.arguments]
        is_perturbed = case.inputs != "recorded"
        if is_perturbed:
            arguments = perturb_arguments(recorded, case.summary, case.inputs)
        runs = [perturbed_runs(case, buffer) for buffer in recording.buffers]
        has_floats = arguments != recorded or any(runs) or any(texture.holds_floats for texture in recording.textures)
        arguments = self._textures.bound(case, arguments)
        before = [self._images.input(b, found, case.inputs) for b, found in zip(recording.buffers, runs, strict=True)]
        scene = self._scenes[case.key] = Scene(case, arguments, self._original(recording, arguments), before)
        scene.fences = fences(spans, self._gpu.mapped_pages, self._gpu.page_size)
        if is_perturbed and not has_floats:
            scene.baseline = Baseline("no-floats")
        return list(self._scenes)

    def _original(self, recording: Recording, arguments: Sequence[bytes]) -> Program:
        """Under separate compilation one cubin holds the whole program, so cases share it if they set it up alike."""
        launch = recording.launch
        key = recording.cubin, launch.shared_bytes, launch.cache_config, launch.carveout
        if key not in self._originals:
            self._originals[key] = Module(self._code.get(recording.cubin))
        module = self._originals[key]
        return Program(Candidate(module.cubin, recording.symbol), recording, arguments, module)

    def baseline(self, key: CaseKey) -> Baseline:
        """Runs the user's kernel. Its output is what every candidate is compared with."""
        scene = self._scenes[key]
        if scene.baseline.status == "no-floats":
            return scene.baseline
        baseline = self._baseline(scene)
        if baseline.status == "unfaithful":
            # A kernel that reads past its array has mostly found zeros there.
            scene.fence_byte, scene.expected = 0, {}
            return self._baseline(scene)
        return baseline

    def _baseline(self, scene: Scene) -> Baseline:
        program, buffers = scene.original, scene.case.recording.buffers
        self._current = None
        first = self._run(scene, [program])[0]
        if broken := self._broken_fences(scene):
            if scene.case.inputs != "recorded":
                return Baseline("fault", detail=_STRAY_WRITE)
            scene.fences = [fence for fence in scene.fences if fence not in broken]
        for index in self._changed(scene, program):
            scene.expected[index] = self._images.output(program.addresses[index], buffers[index].size)
        self._current = None
        noise = 0.0
        for _ in range(_REPEATS_FOR_STABILITY if first < LONG_MICROSECONDS else 1):
            first = self._run(scene, [program])[0]
            noise = max(noise, self._error(scene, program, math.inf))
        if scene.case.follows_itself and not noise and first < LONG_MICROSECONDS:
            self._run(scene, [program], restores=False)
            scene.runs_on = not self._changed(scene, program)
        time = self._time(scene, program, first)
        if noise:
            return Baseline("unstable", time, noise)
        has_outcome = scene.case.inputs == "recorded" and not scene.case.recording.launch.in_graph
        if has_outcome and not self._matches_recording(scene):
            return Baseline("unfaithful", time)
        return Baseline("ok" if scene.expected else "writes-nothing", time)

    def evaluate(self, key: CaseKey, candidate: Candidate, rtol: float, time_below: float) -> Outcome:
        scene = self._scenes[key]
        with contextlib.closing(Program(candidate, scene.case.recording, scene.arguments)) as program:
            resident = program.blocks_per_multiprocessor()
            if not resident or (
                candidate.guard.keeps_occupancy and resident < scene.original.blocks_per_multiprocessor()
            ):
                return Outcome("guard-fails", detail="too few of its blocks would be resident")
            first = self._run(scene, [program])[0]
            if self._broken_fences(scene):
                return Outcome("fault", first, detail=f"{_STRAY_WRITE} on {key[1]} inputs")
            error = self._error(scene, program, rtol)
            if error > rtol:
                return Outcome("wrong", first, min(error, 1e300), differs_on(key[1]))
            if 0 < time_below <= first < _CHEAP_MICROSECONDS:
                first = min(first, *self._run(scene, [program]))
            return Outcome("ok", self._time(scene, program, first) if first < time_below else first, error)

    def time_slice(self, key: CaseKey, candidate: Candidate, grid: Dim3) -> float:
        scene = self._scenes[key]
        with contextlib.closing(Program(candidate, scene.case.recording, scene.arguments)) as program:
            program.launch = program.launch.replace(grid=grid)
            time = self._run(scene, [program])[0]
            # Nothing has checked what it wrote.
            self._current = None
            return time

    def race(self, key: CaseKey, candidate: Candidate) -> Race:
        scene = self._scenes[key]
        with contextlib.closing(Program(candidate, scene.case.recording, scene.arguments)) as program:
            pair = [scene.original, program]
            own, rival = self._run(scene, pair)
            is_clear = own >= max(LONG_MICROSECONDS, _CLEAR_LEAD * rival)
            rounds = _CLEAR_ROUNDS if is_clear else _count(_RACE_ROUNDS, max(own, rival))
            # The order flips each round, so that neither always inherits the other's cache.
            order = [pair[(turn + place) % 2] for turn in range(rounds) for place in (0, 1)]
            times = list(zip(order, self._run(scene, order, restores=not scene.runs_on), strict=True))
            return Race(*(tuple(time for runner, time in times if runner is wanted) for wanted in pair))

    def _run(self, scene: Scene, programs: Sequence[Program], restores: bool = True) -> list[float]:
        """Runs each program from the scene's first state. Restoring lies outside the timed span."""
        buffers = scene.case.recording.buffers
        for start, end in scene.fences if self._current is not scene else ():
            self._gpu.fill(start, scene.fence_byte, end - start)
        for slot, program in enumerate(programs):
            for index, address in program.addresses.items():
                is_new_variable = buffers[index].kind == "variable" and program not in programs[:slot]
                if self._current is not scene or (restores and index in scene.expected) or is_new_variable:
                    self._gpu.copy(address, scene.before[index], buffers[index].size)
            self._current = scene
            self._gpu.queue_timed(slot, program.function, program.launch, program.arguments)
        return [self._gpu.microseconds(slot) for slot in range(len(programs))]

    def _time(self, scene: Scene, program: Program, first: float) -> float:
        if first >= LONG_MICROSECONDS:
            return first
        return statistics.median(self._run(scene, [program] * _count(_TRIAL_RUNS, first), restores=not scene.runs_on))

    def _broken_fences(self, scene: Scene) -> list[Range]:
        gpu, byte = self._gpu, scene.fence_byte
        if byte not in self._fence_images and scene.fences:
            self._fence_images[byte] = gpu.allocate(gpu.page_size)
            gpu.fill(self._fence_images[byte], byte, gpu.page_size)
        pairs = [(start, self._fence_images[byte] + start % gpu.page_size, end - start) for start, end in scene.fences]
        broken = list(itertools.compress(scene.fences, gpu.differing(pairs)))
        if broken:
            self._current = None
        return broken

    def _changed(self, scene: Scene, program: Program) -> list[int]:
        """The buffers that are not as expected: as the baseline left them, or as before if it left them alone."""
        buffers = scene.case.recording.buffers
        pairs = [
            (address, scene.expected.get(index, scene.before[index]), buffers[index].size)
            for index, address in program.addresses.items()
        ]
        changed = [
            index for index, differs in zip(program.addresses, self._gpu.differing(pairs), strict=True) if differs
        ]
        if not scene.expected.keys() >= set(changed):
            self._current = None
        return changed

    def _error(self, scene: Scene, program: Program, give_up_above: float) -> float:
        case, worst = scene.case, 0.0
        if not scene.expected.keys() <= program.addresses.keys():
            return math.inf
        for index in self._changed(scene, program):
            buffer = case.recording.buffers[index]
            runs = float_runs(case.recording, case.summary, buffer, writing=True)
            # Perturbed inputs can yield NaNs, whose payloads mean nothing; recorded ones must match to the bit.
            if not runs or (give_up_above == 0 and case.inputs == "recorded"):
                return math.inf
            expected = self._gpu.download(scene.expected.get(index, scene.before[index]), buffer.size)
            actual = self._gpu.download(program.addresses[index], buffer.size)
            worst = max(worst, relative_error(expected, actual, runs, give_up_above, case.atol))
            if worst > give_up_above:
                break
        return worst

    def _matches_recording(self, scene: Scene) -> bool:
        buffers = scene.case.recording.buffers
        if scene.expected.keys() != {index for index, buffer in enumerate(buffers) if buffer.after}:
            return False
        return all(
            (self._gpu.download(address, buffers[index].size) == self._images.read(buffers[index], after=True)).all()
            for index, address in scene.expected.items()
        )


def _count(plan: tuple[int, int, int], microseconds: float) -> int:
    least, greatest, total = plan
    return max(least, min(greatest, int(total / max(microseconds, 1.0))))
