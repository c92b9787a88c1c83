"""Evaluates recipes with no GPU: the model gives their times, and the CPU executor checks them."""

import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from passsearch.compile.sandbox import Sandbox
from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.emulate.executor import CpuExecutor, host_program
from passsearch.emulate.program import HostProgram
from passsearch.errors import CompileError, DeclinedError
from passsearch.evaluate.appraisal import ORIGINAL, Appraiser
from passsearch.evaluate.builder import Builder, Built
from passsearch.evaluate.checker import Checker
from passsearch.evaluate.cpu_replay import CpuReplay
from passsearch.evaluate.evaluator import Evaluator
from passsearch.evaluate.targets import Target, telling_sample
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Evidence, Variant
from passsearch.formats.recipe import Recipe
from passsearch.formats.recording import memory_store
from passsearch.formats.results.trials import Trial
from passsearch.guard.admission import refusal
from passsearch.model.forest import forest_for, predicted_microseconds
from passsearch.processes import DEFAULT_SECONDS
from passsearch.replay.executor import Case, Outcome

_COMPILE_SECONDS = 10.0


class CpuWorkers:
    """What the evaluators of all targets share."""

    def __init__(self, inventory: Inventory, targets: Sequence[Target]) -> None:
        self.workspace, self.store = inventory.workspace, memory_store(inventory.workspace)
        self.gpu = next((profile.gpu for profile in reversed(inventory.profiles) if profile.gpu), "")
        self.forest, self.cores = forest_for(self.gpu, self.workspace), len(os.sched_getaffinity(0))
        self.builder = Builder(self.workspace, [target.kernel for target in targets], inventory.captures, self.cores)
        self.appraiser, self.threads = Appraiser(self.store.get), ThreadPoolExecutor(self.cores)
        # These two take one call at a time.
        self.executor, self.sandbox, self.lock = CpuExecutor(self.store), Sandbox(), threading.Lock()

    def close(self) -> None:
        self.threads.shutdown(wait=False, cancel_futures=True)
        for worker in (self.builder, self.executor, self.sandbox):
            worker.close()


class PredictedEvaluator(Evaluator):
    """Its times are predicted, so its trials never enter a trial store. It raises DeclinedError where it cannot work.

    One of the `plain` recipes must give what the GPU recorded. It is then the `reference`, which candidates must
    equal to the bit.
    """

    def __init__(self, workers: CpuWorkers, target: Target, plain: Sequence[Recipe], rtol: float) -> None:
        self._workers, self._target, self._sample = workers, target, telling_sample(target)
        self._tolerance = tolerance = target.tolerance(rtol)
        self._compiler = KernelCompiler(UnitCode.load(workers.workspace, target.kernel.capture), target.kernel.code)
        summary = self._compiler.summary(workers.sandbox)
        self._cases = [Case(sample.name, sample.recording, summary, atol=tolerance.atol) for sample in target.samples]
        programs = [self._program(recipe) for recipe in plain]
        distinct = [
            (recipe, code)
            for n, (recipe, code) in enumerate(zip(plain, programs, strict=True))
            if code not in programs[:n]
        ]
        (self.reference, _, self._checker), *rivals = self._faithful(distinct)
        recorded = self._cases[target.samples.index(self._sample)]
        if isinstance(perturbed := self._checker.open(recorded), str):
            raise DeclinedError(perturbed)
        if not tolerance and any(self._checker.check(code, perturbed).status != "ok" for _, code, _ in rivals):
            raise DeclinedError("its recordings do not show which multiply-adds the baseline fuses")
        self._cases += perturbed + self._checker.extremes(recorded)
        self._baseline_us = 1.0
        original = self._trial(ORIGINAL, is_thorough=False)
        if not original.microseconds:
            raise DeclinedError(original.detail)
        self._baseline_us = original.microseconds

    def submit(self, recipe: Recipe, is_thorough: bool = False, rtol: float | None = None) -> Future[Trial]:
        return self._workers.threads.submit(self._trial, recipe, is_thorough)

    def confirm(self, recipe: Recipe) -> Variant | str:
        trial = self._trial(recipe, is_thorough=True)
        built = self._build(recipe, DEFAULT_SECONDS, in_whole_unit=True) if trial.score else trial
        if isinstance(built, Trial):
            return built.detail
        inputs = [case.inputs for case in self._admitted(built)]
        recordings = inputs.count("recorded")
        return built.variant(
            Evidence(
                kind="predicted",
                speedup=float(f"{trial.score:.2g}"),
                recordings=recordings,
                perturbed_inputs=len(inputs) - recordings,
            ).within(self._tolerance)
        )

    def _faithful(
        self, plain: Sequence[tuple[Recipe, HostProgram]]
    ) -> list[tuple[Recipe, HostProgram, Checker[HostProgram]]]:
        """Those that give what the GPU recorded, the nearest first."""
        found, approximations, limit = [], [], self._tolerance.limit
        for recipe, program in plain:
            replay = CpuReplay(program, self._workers.executor, self._workers.store, limit)
            checker, error = Checker(replay, limit), 0.0
            for baseline in map(checker.baseline, self._cases):
                if baseline.detail:
                    raise DeclinedError(f"it cannot be checked on the CPU: {baseline.detail}")
                if (error := max(error, baseline.noise)) > limit:
                    break
            found += [(error, (recipe, program, checker))] * (error <= limit)
            approximations += replay.approximations
        if not found:
            cause = (
                f"the GPU approximates {approximations[0]}"
                if approximations
                else "the CPU does not give the GPU's bits"
            )
            raise DeclinedError(f"{cause}, so it can be checked here only with --rtol")
        return [candidate for _, candidate in sorted(found, key=lambda pair: pair[0])]

    def _trial(self, recipe: Recipe, is_thorough: bool) -> Trial:
        built = self._build(recipe, DEFAULT_SECONDS if is_thorough else _COMPILE_SECONDS, in_whole_unit=False)
        if isinstance(built, Trial):
            return built
        if reason := refusal(built.guard, self._sample.recording):
            return built.trial("guard-fails", detail=reason)
        appraisal = self._workers.appraiser.appraise(built, self._sample)
        if appraisal.obstacle:
            return built.trial("declined", detail=appraisal.obstacle)
        outcome = self._check(built) if is_thorough else Outcome("ok")
        time = predicted_microseconds(appraisal.features, self._workers.forest)
        return built.trial(outcome.status, detail=outcome.detail, microseconds=time, speedup=self._baseline_us / time)

    def _check(self, built: Built) -> Outcome:
        try:
            with self._workers.lock:
                return self._checker.check(self._program(built.recipe), self._admitted(built), 0.0, built.guard)
        except (CompileError, DeclinedError) as error:
            return Outcome("declined", detail=str(error))

    def _admitted(self, built: Built) -> list[Case]:
        return [case for case in self._cases if not refusal(built.guard, case.recording)]

    def _build(self, recipe: Recipe, seconds: float, in_whole_unit: bool) -> Built | Trial:
        return self._workers.builder.build(self._target.kernel.identity.key, recipe, seconds, in_whole_unit)

    def _program(self, recipe: Recipe) -> HostProgram:
        return host_program(self._compiler, recipe, self._workers.sandbox)
