"""Compares release builds with the plain one, and shrinks what differs."""

import contextlib
import itertools
import math
import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from benchmarks.differential.emulation import AS_WRITTEN, emulating
from benchmarks.differential.kernels import LITERAL, Kernel, random_kernel
from benchmarks.differential.launches import ARRAY_BYTES, DTYPES, memory_images, random_calls
from benchmarks.differential.program import BuildError, Program, Run, Subject
from passsearch.formats.recipe import DEFAULT_PASSES, Recipe
from passsearch.replay.compare import relative_error
from passsearch.replay.floats import FloatRun
from passsearch.search.confirmation.shrink import cuts

_FLAGS = ((), ("-ftz=true",), ("--use_fast_math",), ("-fmad=false",), ("-ftz=true", "-fmad=false"))
# How harness.cuh gets its memory and launches. Their count shares no factor with that of the flags.
WAYS = (
    (), ("-DMEMORY=kPool", "-DWAY=kExtended"), ("-DMEMORY=kMapped", "-DWAY=kGraph"), ("-DWAY=kEditedGraph",),
    ("-DMEMORY=kPool",), ("-DWAY=kExtended",), ("-DMEMORY=kMapped",), ("-DWAY=kGraph",), (),
)  # fmt: skip
_SHRUNK_AT_ONCE = 12


@dataclass(frozen=True)
class Plan:
    """With no architecture, kernels run on the CPU executor."""

    arch: str | None
    kernels: int
    recipes: int
    launches: int


@dataclass(frozen=True)
class Difference:
    flags: tuple[str, ...]
    # With only the launch that differs, where that is known.
    subject: Subject
    recipe: Recipe
    is_edited: bool
    cause: str

    def __str__(self) -> str:
        edit = ", released from a bundle after its string was edited" * self.is_edited
        parts = (self.subject.kernel.source, self.recipe.model_dump_json(exclude_defaults=True), self.subject.calls[0])
        return "\n".join((f"{self.cause}, with nvcc {' '.join(self.flags)}{edit}", *map(str, parts)))


@dataclass
class Findings:
    counts: Counter[str] = field(default_factory=Counter)
    differences: list[Difference] = field(default_factory=list)


class Comparison:
    def __init__(self, program: Program, flags: tuple[str, ...], arch: str | None, may_excuse: bool) -> None:
        self._may_excuse = may_excuse
        self.program, self._flags, self._arch, self.findings = program, flags, arch, Findings()
        self._plain = program.run("plain")
        if fault := next((run.fault for run in self._plain if run.fault), ""):
            raise BuildError(f"the plain program failed: {fault}\n{program.source}")

    def compare(self, recipes: Sequence[Recipe], is_edited: bool = False) -> None:
        """Only a last comparison can edit the source."""
        program, counts = self.program, self.findings.counts
        outcomes = program.pin(recipes, is_bundled=is_edited)
        if is_edited:
            program.source = program.source.replace(LITERAL, LITERAL[::-1])
            program.build_plainly()
            self._plain = program.run("plain")
        try:
            program.release(is_strict=not is_edited)
            runs = zip(self._plain, program.run("release"), strict=True)
        except BuildError as error:
            runs = zip(self._plain, itertools.repeat(Run(fault=str(error))))
        pairs = list(runs) if self._arch else list(self._emulated(recipes, [released for _, released in runs]))
        for subject, recipe, (status, reason), pair in zip(program.subjects, recipes, outcomes, pairs, strict=True):
            counts[f"recipes_{status.replace('-', '_')}"] += 1
            counts.update({f"runs_with_{step.name}": sum(pair[1].variant_ran) for step in recipe.steps})
            # LLVM may crash on an odd pipeline, but ptxas refuses only what passsearch has written wrongly.
            found = [(subject, reason)] if reason.startswith("ptxas failed") else self._differences(subject, *pair)
            differences = [Difference(self._flags, case, recipe, is_edited, why) for case, why in found]
            if differences and self._may_excuse and _has_another_fusion(differences, self._arch):
                counts["other_fusions"] += len(differences)
            else:
                counts["differences"] += len(differences)
                self.findings.differences += differences[:1]

    def _emulated(self, recipes: Sequence[Recipe], decided: Sequence[Run]) -> Iterator[tuple[Run, Run]]:
        with emulating(self.program) as cpu:
            for subject, recipe, run in zip(self.program.subjects, recipes, decided, strict=True):
                if recipe.route == "llvm" and any(run.variant_ran):
                    yield cpu.run(subject, AS_WRITTEN, run.variant_ran), cpu.run(subject, recipe, run.variant_ran)
                else:
                    yield Run(), Run(fault=run.fault)

    def _differences(self, subject: Subject, plain: Run, released: Run) -> list[tuple[Subject, str]]:
        if fault := plain.fault or released.fault:
            return [(subject, fault)]
        found, counts = [], self.findings.counts
        launches = zip(subject.calls, released.variant_ran, plain.memories, released.memories, strict=False)
        for call, variant_ran, expected, actual in launches:
            counts["variant_runs" if variant_ran else "original_runs"] += 1
            if expected != actual and _without_payloads(subject.kernel, expected) == _without_payloads(
                subject.kernel, actual
            ):
                counts["other_nans"] += 1
            elif expected != actual:
                found.append((replace(subject, calls=(call,)), _first_difference(subject.kernel, expected, actual)))
        if plain.memories and _is_tolerance_blind(subject.kernel, plain.memories[0]):
            found.append((subject, "an error of 25% is within a tolerance of 1%"))
        return found


def _numbers(kernel: Kernel, memory: bytes) -> np.ndarray:
    return np.frombuffer(memory[:ARRAY_BYTES], DTYPES[kernel.element])


def _without_payloads(kernel: Kernel, memory: bytes) -> bytes:
    numbers = _numbers(kernel, memory).copy()
    if kernel.element != "unsigned":
        numbers[np.isnan(numbers)] = np.nan
    return numbers.tobytes() + memory[ARRAY_BYTES:]


def _first_difference(kernel: Kernel, expected: bytes, actual: bytes) -> str:
    plain, released = (np.frombuffer(_without_payloads(kernel, memory), np.uint32) for memory in (expected, actual))
    word = int(np.flatnonzero(plain != released)[0])
    return f"the word at byte {4 * word} is {released[word]:08x}, not {plain[word]:08x}"


def _is_tolerance_blind(kernel: Kernel, memory: bytes) -> bool:
    """Whether `tune`'s own comparison would pass one ordinary number that is a quarter off."""
    if kernel.element != "float":
        return False
    expected, spoiled = _numbers(kernel, memory), _numbers(kernel, memory).copy()
    spoiled[np.flatnonzero((expected > 2) & (expected < 4))[0]] *= 1.25
    runs = [FloatRun("f32", 0, 4, len(expected))]
    return relative_error(expected.view(np.uint8), spoiled.view(np.uint8), runs, math.inf) < 0.01


def _has_another_fusion(differences: Sequence[Difference], arch: str | None) -> bool:
    """A mode is a guess at the baseline's multiply-adds, and a search drops a wrong one.

    So a difference is excused where the mode's plainest recipe shows it on ordinary numbers too, and the same recipe
    gives the plain bits in the mode that fuses as the source is written.
    """
    first = differences[0]
    if first.recipe.route != "llvm" or "-fmad=false" in first.flags or not first.cause.startswith("the word"):
        return False
    calls = tuple(call for difference in differences for call in difference.subject.calls)
    ordinary = tuple(replace(call, image=0) for call in calls)
    kernels = (replace(first.subject.kernel, name=f"kernel_{index}") for index in range(2))
    subjects = [replace(first.subject, kernel=k, calls=c) for k, c in zip(kernels, (ordinary, calls), strict=True)]
    plainest = Recipe(route="llvm", passes=DEFAULT_PASSES, fusion=first.recipe.fusion)
    with comparing(subjects, first.flags, arch) as comparison:
        comparison.compare([plainest, first.recipe.replace(fusion="source")])
    return [difference.recipe for difference in comparison.findings.differences] == [plainest]


@contextlib.contextmanager
def comparing(
    subjects: Sequence[Subject], flags: tuple[str, ...], arch: str | None, may_excuse: bool = False
) -> Iterator[Comparison]:
    with (
        tempfile.TemporaryDirectory(prefix="differential-") as folder,
        contextlib.closing(Program(Path(folder), subjects, flags, arch)) as program,
    ):
        yield Comparison(program, flags, arch, may_excuse)


def random_subject(kernel: Kernel, chance: random.Random, launches: int) -> Subject:
    images = memory_images(kernel, chance.getrandbits(32))
    return Subject(kernel, tuple(random_calls(kernel, chance, launches)), tuple(images))


def try_seed(seed: int, plan: Plan, end: float = math.inf) -> Findings:
    """Recipes that begin after `end`, on the monotonic clock, are the last."""
    chance = random.Random(seed)
    kernels = [random_kernel(chance, index, bool(plan.arch)) for index in range(plan.kernels)]
    subjects = [random_subject(kernel, chance, plan.launches) for kernel in kernels]
    flags = (*_FLAGS[seed % len(_FLAGS)], *WAYS[seed % len(WAYS)])
    with comparing(subjects, flags, plan.arch, may_excuse=True) as comparison:
        sources = [comparison.program.random_recipes(subject, chance) for subject in subjects]
        for turn in range(1, plan.recipes + 1):
            # The CPU executor runs the captured IR, which no edit reaches.
            is_last = turn == plan.recipes or time.monotonic() > end
            is_edited = is_last and bool(plan.arch) and LITERAL in comparison.program.source
            comparison.compare(list(map(next, sources)), is_edited)
            if is_last:
                break
        comparison.findings.counts["kernels"] += len(kernels)
        return comparison.findings


def shrink(difference: Difference, arch: str | None) -> Difference:
    """Takes statements out of the kernel, and parts out of the recipe, for as long as it still differs."""
    subject, recipe = difference.subject, difference.recipe
    kernels = sorted(subject.kernel.simpler(), key=lambda kernel: len(kernel.source))
    candidates = [(kernel, recipe) for kernel in kernels] + [(subject.kernel, cut(recipe)) for cut in cuts(recipe)]
    for start in range(0, len(candidates), _SHRUNK_AT_ONCE):
        some = candidates[start : start + _SHRUNK_AT_ONCE]
        subjects = [replace(subject, kernel=replace(kernel, name=f"kernel_{n}")) for n, (kernel, _) in enumerate(some)]
        with comparing(subjects, difference.flags, arch) as comparison:
            comparison.compare([recipe for _, recipe in some], difference.is_edited)
        if comparison.findings.differences:
            return shrink(comparison.findings.differences[0], arch)
    return difference
