"""Evaluates recipes by replaying recordings on a GPU, with workers in this process or on a cluster."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from passsearch.analysis.summary import KernelSummary
from passsearch.errors import PassSearchError
from passsearch.evaluate.appraisal import Appraisal
from passsearch.evaluate.builder import Builder, Built, Traits
from passsearch.evaluate.evaluator import Evaluator
from passsearch.evaluate.measurer import Measurer, Opening
from passsearch.evaluate.targets import Sample, Target
from passsearch.formats.manifest import Evidence, Variant
from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial
from passsearch.guard.admission import refusal
from passsearch.processes import DEFAULT_SECONDS

_CALLS_PER_CORE = 4


class Workers:
    """Builders and measurers, wherever they run. Many threads may call it."""

    can_rank = False

    def __init__(self, cores: int, gpus: int = 1) -> None:
        self.cores = cores
        # Each trial waits in a thread of its own, so compiling overlaps with timing.
        self.threads = ThreadPoolExecutor(_CALLS_PER_CORE * cores + gpus)
        self.closed = threading.Event()

    def close(self) -> None:
        self.closed.set()
        self.threads.shutdown(wait=False, cancel_futures=True)

    def gpu_name(self, target: Target) -> str:
        """Empty if no GPU has the target's architecture."""
        raise NotImplementedError

    def ask_builder(self, method: str, *arguments: Any) -> Any:
        """The first argument is the kernel's key."""
        raise NotImplementedError

    def ask_measurer(self, target: Target, method: str, *arguments: Any) -> Any:
        raise NotImplementedError

    def traits(self, target: Target) -> Traits:
        traits: Traits = self.ask_builder("traits", target.kernel.identity.key, target.samples[0].recording.launch)
        return traits


class LocalWorkers(Workers):
    """Needs no Ray, which takes seconds to start. With a `baseline`, every target is measured as that one."""

    def __init__(self, builder: Builder, measurer: Measurer, baseline: Target | None = None) -> None:
        super().__init__(builder.threads)
        self._builder, self._measurer, self._baseline = builder, measurer, baseline
        self._lock = threading.Lock()

    def gpu_name(self, target: Target) -> str:
        with self._lock:
            return self._measurer.device()[0]

    def ask_builder(self, method: str, *arguments: Any) -> Any:
        return getattr(self._builder, method)(*arguments)

    def ask_measurer(self, target: Target, method: str, *arguments: Any) -> Any:
        with self._lock:
            if self.closed.is_set():
                raise PassSearchError("the search has ended")
            return getattr(self._measurer, method)((self._baseline or target).key, *arguments)


@dataclass(frozen=True)
class ReplayEvaluator(Evaluator):
    workers: Workers
    target: Target
    summary: KernelSummary
    compile_seconds: float = DEFAULT_SECONDS

    def open(self) -> Opening:
        opening: Opening = self._measure("open")
        return opening

    def submit(self, recipe: Recipe, is_thorough: bool = False, rtol: float | None = None) -> Future[Trial]:
        def run() -> Trial:
            built = self._build(recipe, self.compile_seconds, in_whole_unit=False)
            return built if isinstance(built, Trial) else self._measure("trial", built, is_thorough, rtol)

        return self.workers.threads.submit(run)

    def within(self, seconds: float) -> "ReplayEvaluator":
        # A lowering of MLIR that failed would stay closed to the recipes that share it.
        is_lowered = self.target.kernel.capture.lowerings
        return self if is_lowered else replace(self, compile_seconds=min(self.compile_seconds, seconds))

    def confirm(self, recipe: Recipe) -> Variant | str:
        built = self._build(recipe, DEFAULT_SECONDS, in_whole_unit=True)
        if isinstance(built, Trial):
            return built.detail
        evidence: Evidence | str = self._measure("confirm", built)
        return evidence if isinstance(evidence, str) else built.variant(evidence)

    def is_refused(self, recipe: Recipe, sample: Sample) -> bool | None:
        """Whether its guard turns the recorded launch down. None if it does not compile."""
        built = self._build(recipe, self.compile_seconds, in_whole_unit=False)
        return None if isinstance(built, Trial) else bool(refusal(built.guard, sample.recording))

    def appraise(self, recipe: Recipe, sample: Sample) -> Future[Appraisal | Trial]:
        """The first half of a trial, with what the performance model needs. `time` is the second."""
        arguments = self.target.kernel.identity.key, recipe, self.compile_seconds, sample
        return self.workers.threads.submit(self.workers.ask_builder, "appraise", *arguments)

    def time(self, built: Built) -> Future[Trial]:
        return self.workers.threads.submit(self._measure, "trial", built)

    def _build(self, recipe: Recipe, seconds: float, in_whole_unit: bool) -> Built | Trial:
        key = self.target.kernel.identity.key
        built: Built | Trial = self.workers.ask_builder("build", key, recipe, seconds, in_whole_unit)
        return built

    def _measure(self, method: str, *arguments: Any) -> Any:
        return self.workers.ask_measurer(self.target, method, self.summary, *arguments)
