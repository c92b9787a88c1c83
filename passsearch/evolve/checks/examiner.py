"""Checks a rewrite against the original on every recording, on perturbed inputs and on other launches, and times it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from passsearch.compile.sandbox import Sandbox
from passsearch.compile.variant import KernelCompiler
from passsearch.errors import DeclinedError
from passsearch.evaluate.checker import Checker
from passsearch.evaluate.statistics import estimate
from passsearch.evaluate.targets import Target
from passsearch.evolve.checks.cases import IntegerPlan, integer_plans, other_launches, single_changes, with_plan
from passsearch.evolve.checks.hazards import Hazards
from passsearch.evolve.checks.integer_arrays import integer_arrays, integer_layouts, without_chance_pointers
from passsearch.formats.kernel_names import bare_name
from passsearch.formats.recording import Launch, Recording, memory_store
from passsearch.formats.results.evolution import Fate, Measurement
from passsearch.replay.executor import PERTURBATIONS, Candidate, Case, Executor
from passsearch.workspace import Workspace

_FATES: dict[str, Fate] = {"hang": "hang", "wrong": "wrong"}


@dataclass(frozen=True)
class Failure:
    fate: Fate
    detail: str


class Examiner:
    """For one kernel's targets. Raises DeclinedError where no case can tell right from wrong."""

    def __init__(
        self,
        workspace: Workspace,
        targets: Sequence[Target],
        compiler: KernelCompiler,
        executor: Executor,
        rtol: float,
        sandbox: Sandbox,
        hazards: Hazards,
    ) -> None:
        self._hazards = hazards
        name, samples = bare_name(compiler.kernel.name), [sample for target in targets for sample in target.samples]
        summary, has_ir = compiler.summary(sandbox), not compiler.llvm_obstacle(sandbox)
        self._layouts = sandbox.call(integer_layouts, compiler.prepared_ir(sandbox)) if has_ir else {}
        self._executor, self._checker, self._store = executor, Checker(executor, rtol), memory_store(workspace)
        self._recorded = [Case(s.name, s.recording, summary, follows_itself=targets[0].follows_itself) for s in samples]
        weighted = list(zip(self._recorded, (sample.weight for sample in samples), strict=True))
        self._timed = [(case, weight) for case, weight in weighted if self._survives(case)] or weighted
        self._plans: list[IntegerPlan] = []
        self._perturbed: list[Case] = []
        for case in self._recorded:
            if not self._survives(case) and (status := self._checker.baseline(case).status) != "writes-nothing":
                raise DeclinedError(
                    f"the original's replay of {name} on {case.name} is {status}, so no rewrite can be checked on "
                    "every recording. Record again, or pass --rtol if its results vary."
                )
            floats = self._checker.perturbed(case)
            self._perturbed += [*floats, *self._checker.extremes(case), *self._with_integers(case, floats)]
        if not self._perturbed:
            raise DeclinedError(
                f"{name} survives no perturbation of its inputs, so a rewrite that only knows the recorded answer "
                "would pass. Choose another kernel."
            )
        first = self._perturbed[0]
        self._general = list(self._relaunched(first, other_launches(first.recording.launch, summary)))
        self._others = [*self._general, *self._relaunched(first, single_changes(first.recording.launch, summary))]

    @property
    def launches(self) -> tuple[Recording, list[Recording]]:
        """The most telling recording, and the same memory with other launches that the original copes with."""
        cases = self._perturbed[0], *self._general
        # The sanitizer moves buffers, and with them all that looks like a pointer.
        first, *others = (without_chance_pointers(case.recording, case.summary, self._layouts) for case in cases)
        return first, others

    def examine(self, candidate: Candidate, is_original: bool = False) -> Measurement | Failure:
        error = 0.0
        for case in (*self._recorded, *self._perturbed, *self._others):
            outcome = self._checker.check(candidate, [case])
            # With another size the original's threads may race, which its first runs need not show.
            if outcome.status != "ok" and is_original and case.variation and case is not self._perturbed[0]:
                self._drop(case)
                continue
            if outcome.status != "ok":
                detail = outcome.detail + (case.variation and f", with {case.variation}")
                return Failure(_FATES.get(outcome.status, "fault"), detail)
            error = max(error, outcome.error)
        races = [self._executor.race(case, candidate) for case, _ in self._timed]
        if not all(race.baseline for race in races):
            return Failure("fault", "it could not be timed")
        result = estimate(races, [weight for _, weight in self._timed])
        return Measurement(
            gpu=self._executor.device()[0],
            baseline_us=round(result.baseline_us, 2),
            microseconds=round(result.variant_us, 2),
            speedup=_figure(result.speedup),
            interval=(_figure(result.interval[0]), _figure(result.interval[1])),
            worst=_figure(min(result.each)),
            recordings=len(self._recorded),
            perturbed_inputs=len(self._perturbed),
            other_launches=len(self._others),
            error=error,
        )

    def _survives(self, case: Case) -> bool:
        if case in self._hazards:
            return False
        if case.variation and self._checker.baseline(case).status in ("fault", "hang"):
            self._hazards.add(case)
        return not self._checker.obstacle(case)

    def _drop(self, case: Case) -> None:
        self._hazards.add(case)
        for cases in (self._perturbed, self._general, self._others):
            cases[:] = (other for other in cases if other is not case)

    def _with_integers(self, recorded: Case, floats: Sequence[Case]) -> list[Case]:
        """A fault restarts the replay, so later recordings get only what an earlier one survived."""
        base = floats[0] if floats else replace(recorded, inputs=PERTURBATIONS[0], follows_itself=False)
        arrays = integer_arrays(recorded.recording, recorded.summary, self._layouts)
        self._plans = self._plans or integer_plans(base, arrays, self._store, self._survives)
        cases = (with_plan(base, arrays, plan) for plan in self._plans)
        return [case for case in cases if case.integers and self._survives(case)]

    def _relaunched(self, case: Case, launches: Iterator[tuple[str, Launch]]) -> Iterator[Case]:
        for words, launch in launches:
            variation = " and ".join(filter(None, (case.variation, words)))
            other = replace(case, variation=variation, recording=case.recording.replace(launch=launch))
            if self._survives(other):
                yield other


def _figure(ratio: float) -> float:
    return float(f"{ratio:.4g}")
