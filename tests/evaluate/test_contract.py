"""What every evaluator promises, whichever machine stands behind it."""

import contextlib

import pytest

from passsearch.evaluate.builder import Builder
from passsearch.evaluate.evaluator import Evaluator
from passsearch.evaluate.measurer import Measurer
from passsearch.evaluate.predicted import CpuWorkers, PredictedEvaluator
from passsearch.evaluate.replayed import LocalWorkers, ReplayEvaluator
from passsearch.evaluate.table import TableEvaluator
from passsearch.evaluate.targets import find_targets
from passsearch.formats.manifest import Variant
from passsearch.record.archive import unpack
from passsearch.replay.gpu_executor import GpuExecutor
from passsearch.search.loop import Search
from passsearch.search.space import Space, plain_recipes
from passsearch.search.strategies.proposer import Proposer
from passsearch.workflow import demo
from tests.project import Project
from tests.recordings import SimulatedExecutor


class Bench(contextlib.ExitStack):
    def __init__(self, project):
        super().__init__()
        self.inventory = project.inventory
        (self.target,) = find_targets(self.inventory, "blur")
        self.builder = self.closing(Builder(project.workspace, [self.target.kernel], self.inventory.captures, 2))
        self.traits = self.builder.traits(self.target.kernel.identity.key)
        self.plain = plain_recipes(self.target, self.traits)[0]
        self.fast = self.plain.replace(no_alias=True)
        self.unfit = self.plain.replace(block=(7, 1, 1))
        self.unknown = self.plain.replace(steps=[{"name": "from-the-future"}])

    def closing(self, part):
        return self.enter_context(contextlib.closing(part))

    def replayed(self, executor):
        measurer = self.closing(Measurer(self.inventory.workspace, [self.target], 0.0, executor))
        return ReplayEvaluator(self.closing(LocalWorkers(self.builder, measurer)), self.target, self.traits.summary)

    def gpu(self):
        return self.replayed(GpuExecutor)

    def simulated(self):
        return self.replayed(SimulatedExecutor)

    def predicted(self):
        workers = self.closing(CpuWorkers(self.inventory, [self.target]))
        return PredictedEvaluator(workers, self.target, [self.plain], 0.0)

    def table(self):
        rows = self.simulated().try_all([self.plain, self.fast, self.unfit, self.unknown])
        return TableEvaluator(rows, lambda recipe: [recipe.no_alias, recipe.block[0], len(recipe.steps)])


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("contract"))
    for name in ("richardson_lucy.cu", "richardson_lucy.h"):
        project.write(name, (demo.EXAMPLE / name).read_text())
    project.capture("-c", "richardson_lucy.cu")
    unpack(demo.RECORDED, project.inventory)
    with Bench(project) as opened:
        yield opened


@pytest.fixture(scope="module", params=["simulated", "predicted", "table", pytest.param("gpu", marks=pytest.mark.gpu)])
def evaluator(request, bench):
    return getattr(bench, request.param)()


def test_every_evaluator_is_here():
    assert set(Evaluator.__subclasses__()) == {ReplayEvaluator, PredictedEvaluator, TableEvaluator}


def test_trials_come_in_order_and_equal_code_is_known_as_equal(evaluator, bench):
    recipes = [bench.plain, bench.fast, bench.plain]
    plain, fast, again = trials = evaluator.try_thoroughly(recipes)
    assert [trial.recipe for trial in trials] == recipes
    assert all(trial.status == "ok" and trial.microseconds > 0 and trial.score > 0 for trial in trials)
    assert plain.cubin == again.cubin != fast.cubin


def test_a_failure_is_a_trial_with_its_reason_and_no_score(evaluator, bench):
    unfit, unknown = trials = evaluator.try_all([bench.unfit, bench.unknown])
    assert (unfit.status, unfit.detail) == ("guard-fails", "the block differs")
    assert unknown.status == "declined" and "from-the-future" in unknown.detail
    assert not any(trial.score for trial in trials) and isinstance(evaluator.confirm(bench.unknown), str)


def test_a_confirmed_variant_has_its_guard_and_evidence(evaluator, bench):
    variant = evaluator.confirm(bench.fast)
    if isinstance(evaluator, TableEvaluator):
        assert "no code" in variant
    else:
        assert isinstance(variant, Variant) and variant.recipe == bench.fast and variant.guard.disjoint
        assert variant.evidence.speedup > 1 and variant.evidence.recordings and variant.evidence.perturbed_inputs


def test_the_one_search_loop_runs_on_it(evaluator, bench):
    trials, proposer = [], Proposer(Space(bench.target, bench.traits, [bench.plain]), (), 0)
    Search(proposer, evaluator, trials.append).run(2, lambda: len(trials) >= 3)
    assert len({trial.recipe.key for trial in trials}) == len(trials) >= 3 and proposer.leaders.speedup > 1
