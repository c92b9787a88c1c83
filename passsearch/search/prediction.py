"""`passsearch tune` with no GPU: candidates are ranked by the model, checked on the CPU and marked `predicted`."""

import itertools
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from passsearch.compile.sandbox import DEFAULT_SECONDS, Sandbox
from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.emulate.executor import CpuExecutor
from passsearch.errors import CompileError, DeclinedError
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Evidence, Manifest, Variant
from passsearch.formats.recipe import Recipe
from passsearch.formats.recording import memory_store
from passsearch.formats.trials import Trial, TrialStore
from passsearch.formats.verdict import Verdict
from passsearch.model.forest import forest_for, predicted_microseconds
from passsearch.replay.admission import refusal
from passsearch.search.appraisal import ORIGINAL, Appraiser, telling_sample
from passsearch.search.builder import Builder
from passsearch.search.cpu_check import CpuCheck
from passsearch.search.entries import revise_entry, with_prediction
from passsearch.search.leaders import Leaders
from passsearch.search.proposer import Proposer
from passsearch.search.scheduling import Standing
from passsearch.search.shrink import shrink
from passsearch.search.space import Space
from passsearch.search.targets import Sample, Target

# A smaller predicted gain is well within the model's error.
_LEAST_GAIN = 1.2
# A longer search mostly finds the model's mistakes.
_MOST_CANDIDATES = 300
_FINALISTS = 3
_COMPILE_SECONDS = 10.0


class Predictor:
    def __init__(self, inventory: Inventory, targets: Sequence[Target], rtol: float) -> None:
        self._inventory, self._rtol, workspace = inventory, rtol, inventory.workspace
        self.gpu = next((profile.gpu for profile in reversed(inventory.profiles) if profile.gpu), "")
        self.forest = forest_for(self.gpu, workspace)
        self._store, self._cores = memory_store(workspace), len(os.sched_getaffinity(0))
        self._builder = Builder(workspace, [target.kernel for target in targets], inventory.captures, self._cores)
        self._appraiser, self._executor, self._sandbox = Appraiser(self._store.get), CpuExecutor(self._store), Sandbox()
        self._pool = ThreadPoolExecutor(self._cores)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        for worker in (self._builder, self._executor, self._sandbox):
            worker.close()

    def predict(self, target: Target, path: Path, seconds: float, observe: Callable[[Standing], None]) -> None:
        """Replaces the target's predicted variant, if it has one. A target that a GPU has judged stays as it is."""
        entry = Manifest.load_or_empty(path).entry_for(target.kernel.identity)
        old = entry.variants if entry else ()
        stores = map(TrialStore, self._inventory.workspace.trials.glob(f"{target.key}.*.jsonl"))
        was_timed = any(trial.microseconds for store in stores for trial in store)
        if was_timed or any(v.evidence.kind == "measured" and v.guard.block == target.block for v in old):
            return
        verdict, leaders = Verdict(kernel=target.kernel.identity), Leaders()
        try:
            new = self._search(target, seconds, leaders, observe)
            revise_entry(path, self._inventory, target.kernel, lambda now: with_prediction(now, new, target.block))
        except (CompileError, DeclinedError) as error:
            verdict = verdict.replace(note=f"no prediction: {error}")
        verdict.replace(trials=leaders.count).save(verdict.path_in(self._inventory.workspace))

    def _search(self, target: Target, seconds: float, leaders: Leaders, observe: Callable[[Standing], None]) -> Variant:
        key, kernel, sample = target.kernel.identity.key, target.kernel, telling_sample(target)
        traits = self._builder.traits(key, sample.recording.launch)
        if obstacle := traits.obstacle or traits.llvm_obstacle:
            raise DeclinedError(f"the CPU executor needs LLVM IR, and {obstacle}")
        compiler = KernelCompiler(UnitCode.load(self._inventory.workspace, kernel.capture), kernel.code)
        check = CpuCheck(target, compiler, self._executor, self._store, self._sandbox)
        proposer = Proposer(Space(target, traits, [check.open(sample, self._rtol)]), (), seed=0)
        original = self._trial(target, sample, ORIGINAL, 1.0)
        if not (baseline := original.microseconds):
            raise DeclinedError(original.detail)

        def try_all(recipes: Sequence[Recipe]) -> list[Trial]:
            return list(self._pool.map(lambda recipe: self._trial(target, sample, recipe, baseline), recipes))

        recipes, end = (r for r in iter(proposer.ask, None) if r.route == "llvm"), time.monotonic() + seconds
        while leaders.count < _MOST_CANDIDATES and (batch := list(itertools.islice(recipes, 2 * self._cores))):
            for trial in try_all(batch):
                proposer.tell(trial)
                leaders.add(trial)
            observe(Standing(leaders.count, leaders.speedup))
            if time.monotonic() > end:
                break
        finalists = [trial for trial in leaders.best()[:_FINALISTS] if trial.score >= _LEAST_GAIN]
        objection = DeclinedError(f"the model expects no recipe to gain {_LEAST_GAIN} times")
        for trial in (*(shrink(best.recipe, try_all) for best in finalists[:1]), *finalists):
            try:
                return self._checked(target, trial, check)
            except (CompileError, DeclinedError) as error:
                objection = DeclinedError(f"the best recipe was turned down: {error}")
        raise objection

    def _trial(self, target: Target, sample: Sample, recipe: Recipe, baseline: float) -> Trial:
        """Its time is predicted, so it never enters the trial store."""
        built = self._builder.build(target.kernel.identity.key, recipe, _COMPILE_SECONDS)
        if isinstance(built, Trial):
            return built
        if reason := refusal(built.guard, sample.recording):
            return Trial(recipe=recipe, status="guard-fails", detail=reason)
        appraisal = self._appraiser.appraise(built, sample)
        if appraisal.obstacle:
            return Trial(recipe=recipe, status="declined", detail=appraisal.obstacle)
        predicted = predicted_microseconds(appraisal.features, self.forest)
        return Trial(recipe=recipe, status="ok", cubin=built.code, microseconds=predicted, speedup=baseline / predicted)

    def _checked(self, target: Target, trial: Trial, check: CpuCheck) -> Variant:
        built = self._builder.build(target.kernel.identity.key, trial.recipe, DEFAULT_SECONDS, in_whole_unit=True)
        if isinstance(built, Trial):
            raise DeclinedError(built.detail)
        checked = check.check(trial.recipe, built.guard)
        evidence = Evidence(
            kind="predicted",
            speedup=float(f"{trial.score:.2g}"),
            recordings=checked.recordings,
            perturbed_inputs=checked.perturbed_inputs,
            rtol=self._rtol or None,
        )
        return built.variant(evidence)
