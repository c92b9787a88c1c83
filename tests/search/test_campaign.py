"""Opening and confirming, with real compilers and no Ray. The GPU's times are simulated."""

import contextlib
import math
from dataclasses import replace

import pytest

from passsearch.evaluate.appraisal import Appraiser
from passsearch.evaluate.builder import Builder
from passsearch.evaluate.measurer import Measurer
from passsearch.evaluate.replayed import LocalWorkers
from passsearch.evaluate.targets import find_targets
from passsearch.formats.manifest import Entry, Evidence, Manifest
from passsearch.formats.recipe import DEFAULT_PASSES, Recipe
from passsearch.formats.recording import memory_store
from passsearch.guard.admission import conditions_of, launched, maps_of
from passsearch.guard.conditions import Equals
from passsearch.guard.disjoint import AreDisjoint
from passsearch.model.headroom import Floor
from passsearch.nvidia.cubin import machine_code_hash
from passsearch.replay.executor import Baseline, Outcome, Race, differs_on
from passsearch.report.results import gather
from passsearch.search.campaign import open_campaign
from passsearch.search.confirmation.finalists import finish
from passsearch.search.confirmation.saving import WinnerSaver
from passsearch.search.deadline import Deadline
from tests.project import SCALE, Project
from tests.recordings import SimulatedExecutor, add_recording

N, SECOND = 1 << 24, 1e6
PLAIN = Recipe(route="llvm", passes=DEFAULT_PASSES, block=(128, 1, 1))
SIZE = {"parameter": 2, "size": 4}
KERNELS = """
__global__ void sums(float* y, const float* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  for (int j = 0; j < 256; j++) y[i] += x[j] * n;
}
__global__ void picks(int* y, const float* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = x[0] * x[1] + x[2] * x[i] > n;
}
__global__ void counts(int* y, const float* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int j = 0; j < 4; j++) sum += x[j] * x[i];
  y[i] = sum > n;
}
__global__ void mixes(float* y, const float* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = x[0] * x[1] + x[2] * x[i] + n;
}
__global__ void strides(float* y, const float* x, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] = x[i];
}
"""


class LongExecutor(SimulatedExecutor):
    """The original takes a second. No-alias gains ten times, and a fixed size twice more."""

    def __init__(self):
        self.whole, self.slices, self.unevenness = [], [], 1

    def baseline(self, case):
        return Baseline("ok", SECOND)

    def time(self, candidate):
        kinds = set(map(type, conditions_of(candidate.guard)))
        return SECOND / (10 if AreDisjoint in kinds else 1) / (2 if Equals in kinds else 1)

    def evaluate(self, case, candidate, rtol, time_below):
        self.whole.append(self.time(candidate))
        return Outcome("ok", self.time(candidate))

    def time_slice(self, case, candidate, grid):
        self.slices.append(grid)
        whole = launched(maps_of(candidate.guard), case.recording.launch).grid
        return self.unevenness * self.time(candidate) * math.prod(grid) / math.prod(whole)

    def race(self, case, candidate):
        return Race((SECOND,) * 3, (self.time(candidate),) * 3)


class RankingWorkers(LocalWorkers):
    can_rank = True

    def ask_builder(self, method, *arguments):
        if method != "appraise":
            return super().ask_builder(method, *arguments)
        return self.appraiser.appraise(super().ask_builder("build", *arguments[:-1]), arguments[-1])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("campaign"))
    project.write("k.cu", SCALE + KERNELS)
    project.capture("-c", "k.cu")
    for name, n in (("scale", 1024), ("sums", N), ("strides", N), ("picks", 1024), ("mixes", 1024), ("counts", 1024)):
        add_recording(project, name, n)
    with contextlib.closing(Builder(project.workspace, project.inventory.kernels, (), 2)) as builder:
        yield project, builder


@pytest.fixture
def bench(built):
    """Gives a kernel's target, its workers and its GPU, with no trials so far."""
    project, builder = built
    for path in project.workspace.trials.glob("*"):
        path.unlink()
    with contextlib.ExitStack() as stack:

        def prepare(name):
            (target,), gpu = find_targets(project.inventory, name), LongExecutor()
            workers = RankingWorkers(builder, Measurer(project.workspace, [target], 0.0, lambda *_: gpu))
            workers.appraiser = Appraiser(memory_store(project.workspace).get)
            stack.callback(workers.close)
            return target, workers, gpu

        yield project, prepare


def trying(built, target, workers):
    key = target.kernel.identity.key
    summary = built[1].traits(key).summary
    return lambda recipe, is_thorough=False: workers.ask_measurer(
        target, "trial", summary, built[1].build(key, recipe, 60), is_thorough
    )


def entry(built, target, recipe, **identity):
    variant = built[1].build(target.kernel.identity.key, recipe, 60, in_whole_unit=True)
    evidence = Evidence(kind="measured", speedup=2)
    return Entry(kernel=target.kernel.identity.replace(**identity), variants=[variant.variant(evidence)])


@pytest.mark.parametrize("unevenness", [1, 3])
def test_a_slice_drops_a_loser_and_only_whole_launches_pass_a_winner(built, bench, unevenness):
    target, workers, gpu = bench[1]("sums")
    gpu.unevenness, tried = unevenness, trying(built, target, workers)
    general, fixed = PLAIN.replace(no_alias=True), PLAIN.replace(no_alias=True, scalars=[{**SIZE, "value": N}])
    assert tried(fixed).speedup == 20
    # It is twice as slow, but serves more sizes.
    assert tried(general).speedup == 10
    loser = tried(PLAIN)
    assert (loser.status, loser.score) == ("outrun", 0) and max(gpu.whole) == SECOND / 10
    assert set(gpu.slices) == {(N // 128 // 8, 1, 1)} and tried(PLAIN, is_thorough=True).speedup == 1


@pytest.mark.parametrize("name", ["strides", "scale"])
def test_a_grid_that_is_small_or_that_the_kernel_reads_is_not_sliced(built, bench, name):
    target, workers, gpu = bench[1](name)
    tried = trying(built, target, workers)
    assert [tried(recipe).speedup for recipe in (PLAIN.replace(no_alias=True), PLAIN)] == [10, 1] and not gpu.slices


def test_a_candidate_that_is_wrong_on_extremes_alone_never_leads(built, bench, monkeypatch):
    target, workers, gpu = bench[1]("scale")
    evaluate, tried = gpu.evaluate, trying(built, target, workers)

    def wrong_with_a_fixed_size(case, candidate, *rest):
        is_wrong = case.inputs == "tiny" and gpu.time(candidate) < SECOND / 10
        return Outcome("wrong", detail=differs_on("tiny")) if is_wrong else evaluate(case, candidate, *rest)

    monkeypatch.setattr(gpu, "evaluate", wrong_with_a_fixed_size)
    general, fixed = PLAIN.replace(no_alias=True), PLAIN.replace(no_alias=True, scalars=[{**SIZE, "value": 1024}])
    assert [tried(recipe).score for recipe in (general, fixed)] == [10, 0]


def test_a_long_kernel_opens_with_its_likeliest_winner_and_runs_nothing_slow(bench):
    project, (target, workers, gpu) = bench[0], bench[1]("sums")
    campaign = open_campaign(project.workspace, workers, target, Manifest(), 0.0)
    assert campaign.agreeing == (PLAIN,) and max(gpu.whole) <= SECOND / 10
    # Equal machine code meets the three perturbed inputs only once.
    cubins = [trial.cubin for trial in campaign.store]
    assert len(gpu.whole) <= len(cubins) + 3 * len(set(cubins)) < 4 * len(cubins)
    assert campaign.ranking.leader.measured == min(gpu.whole) and campaign.confirming_seconds >= 16
    assert campaign.floor.limit == "arithmetic"


@pytest.mark.parametrize(
    ("name", "inputs", "is_trusted"), [("picks", "tiny", False), ("picks", "recorded", True), ("mixes", "tiny", True)]
)
def test_llvm_is_not_trusted_where_a_wrong_rounding_barely_shows(built, bench, monkeypatch, name, inputs, is_trusted):
    project, (target, workers, gpu) = bench[0], bench[1](name)
    wrong = built[1].build(target.kernel.identity.key, PLAIN.replace(fusion="source-right"), 60).code

    def evaluate(case, candidate, *_):
        is_wrong = case.inputs == inputs and machine_code_hash(candidate.cubin) == wrong
        return Outcome("wrong", detail=differs_on(inputs)) if is_wrong else Outcome("ok", 50.0)

    monkeypatch.setattr(gpu, "baseline", lambda case: Baseline("ok", 100.0))
    monkeypatch.setattr(gpu, "evaluate", evaluate)
    monkeypatch.setattr(gpu, "time", lambda candidate: SECOND / 2)
    campaign = open_campaign(project.workspace, workers, target, Manifest(), 0.0)
    assert {trial.status for trial in campaign.store} == {"ok", "wrong"}
    assert bool(campaign.agreeing) == bool(finish(campaign, workers, 0.0).variants) == is_trusted


@pytest.mark.parametrize("microseconds", [100.0, SECOND])
@pytest.mark.parametrize(("name", "is_trusted"), [("picks", False), ("counts", True), ("mixes", True)])
def test_llvm_is_not_trusted_with_a_choice_that_two_roundings_give_alike(
    bench, monkeypatch, name, is_trusted, microseconds
):
    project, (target, workers, gpu) = bench[0], bench[1](name)
    monkeypatch.setattr(gpu, "baseline", lambda case: Baseline("ok", microseconds))
    monkeypatch.setattr(gpu, "time", lambda candidate: microseconds / 2)
    for _ in ("the first run", "one that resumes"):
        campaign = open_campaign(project.workspace, workers, target, Manifest(), 0.0)
        assert {trial.status for trial in campaign.store} == {"ok"}
        assert bool(campaign.agreeing) == bool(finish(campaign, workers, 0.0).variants) == is_trusted
        assert ("do not show whether" not in campaign.note) == is_trusted


def test_a_recipe_that_leads_several_tiers_is_raced_once(built, bench, monkeypatch):
    project, (target, workers, gpu) = bench[0], bench[1]("scale")
    raced, race = [], gpu.race
    monkeypatch.setattr(gpu, "race", lambda case, candidate: raced.append(candidate.symbol) or race(case, candidate))
    monkeypatch.setattr(gpu, "time", lambda c: SECOND / (2 if c.guard.disjoint and not maps_of(c.guard) else 1))
    campaign, general = open_campaign(project.workspace, workers, target, Manifest(), 0.0), PLAIN.replace(no_alias=True)
    for recipe in (general.replace(scalars=[{**SIZE, "value": 1024}]), general):
        campaign.store.append(trying(built, target, workers)(recipe))
    assert [variant.recipe for variant in finish(campaign, workers, 0.0).variants] == [general] and len(raced) == 1


def test_an_old_entry_is_tried_first_and_refitted_where_its_sizes_are_gone(built, bench):
    project, (target, workers, _) = bench[0], bench[1]("scale")
    old = PLAIN.replace(no_alias=True, scalars=[{**SIZE, "value": 77}], options={"unroll-count": 32})
    manifest = Manifest().with_entries([entry(built, target, old, name="scale(double*)", arch="sm_80", hash="0" * 16)])
    campaign = open_campaign(project.workspace, workers, target, manifest, 0.0)
    first, refit = next(iter(campaign.store)), campaign.inherited[0]
    assert (first.recipe, first.status) == (old, "guard-fails")
    assert (refit.scalars[0].value, refit.no_alias, refit.options) == (1024, True, old.options)
    assert not campaign.space.fits(PLAIN.replace(reshape=(1024, 1, 1), min_blocks=4))
    assert campaign.space.fits(PLAIN.replace(reshape=(1024, 1, 1), min_blocks=2))


def test_a_late_confirmation_takes_only_the_fastest_and_keeps_old_variants_that_still_gain(built, bench, tmp_path):
    project, (target, workers, _) = bench[0], bench[1]("scale")
    workers.can_rank = False
    general, path = PLAIN.replace(no_alias=True), tmp_path / "passsearch.json"
    fixed = general.replace(scalars=[{**SIZE, "value": 1024}], aligned=True)
    old, outdated = (entry(built, target, recipe) for recipe in (general, PLAIN))
    (manifest := Manifest().with_entries([old.replace(variants=old.variants + outdated.variants)])).save(path)
    campaign = open_campaign(project.workspace, workers, target, manifest, 0.0)
    campaign = replace(campaign, confirming_seconds=0, floor=Floor("memory", SECOND / 60, is_firm=True))
    campaign.store.append(campaign.evaluator(workers).submit(fixed).result())

    def saved(now):
        times = iter([0])
        deadline = Deadline(100, lambda: next(times, now))
        with contextlib.closing(WinnerSaver(project.inventory, path, workers, 0.0, deadline)) as saver:
            saver.conclude(campaign)
            assert saver.wait() == []
        return next(result for result in gather(project.inventory, Manifest.load(path)).kernels if result.variants)

    late, timely = saved(now=100), saved(now=0)
    assert [(v.recipe, v.evidence.speedup) for v in late.variants] == [(fixed, 20), (general, 2)]
    assert [v.evidence.speedup for v in timely.variants] == [20, 10] and not timely.variants[0].recipe.aligned
    assert "budget ended" in late.note and not late.contributions and timely.contributions and not timely.note
    assert timely.distance.times == 3
    project.passsearch("report", "--manifest", path, "--html", "page.html")
    assert "Once tuned, by estimate, it takes 3 times" in (project.root / "page.html").read_text()
