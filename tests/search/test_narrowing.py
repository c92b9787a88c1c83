"""What a search does about launches that a recipe does not suit. The GPU's times are simulated."""

import contextlib
import itertools
from dataclasses import replace

import pytest

from passsearch.evaluate.builder import Builder
from passsearch.evaluate.measurer import Measurer
from passsearch.evaluate.replayed import LocalWorkers
from passsearch.evaluate.targets import find_targets
from passsearch.formats.manifest import Manifest
from passsearch.formats.recording import Recording
from passsearch.guard.admission import refusal
from passsearch.replay.executor import Race
from passsearch.search.campaign import open_campaign
from passsearch.search.confirmation.finalists import confirm_best, finish
from tests.recordings import SimulatedExecutor, add_recording, word

SOURCE = """
__global__ void scale(float* y, const float* x, int n, bool turns) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  for (int j = 0; j < n; j++) y[i] += x[turns ? j : i];
}
"""


@contextlib.contextmanager
def campaign_on(project, launches, is_slow=lambda launch: False, time=lambda guard: 50.0):
    """Each launch is its size, its flag and whether it is in place. The first is the main one."""
    project.write("k.cu", SOURCE)
    project.capture("-c", "k.cu")
    for place, (n, _, _) in enumerate(launches):
        add_recording(project, "scale", n, nanoseconds=n, ordinal=9 - place)
    for path in project.workspace.recordings.glob("*.json"):
        recording = Recording.load(path)
        (_, flag, is_in_place), (y, x, n) = launches[9 - recording.ordinal], recording.launch.arguments
        arguments = y, y if is_in_place else x, n, word(flag, 1)
        recording.replace(launch=recording.launch.replace(arguments=arguments)).save(path)

    class Gpu(SimulatedExecutor):
        def time(self, candidate):
            return time(candidate.guard)

        def race(self, case, candidate):
            return Race((100.0,) * 3, (110.0 if is_slow(case.recording.launch) else self.time(candidate),) * 3)

    (target,) = find_targets(project.inventory, None)
    builder = Builder(project.workspace, [target.kernel], (), 2)
    workers = LocalWorkers(builder, Measurer(project.workspace, [target], 0.0, Gpu))
    with contextlib.closing(builder), contextlib.closing(workers):
        campaign = open_campaign(project.workspace, workers, target, Manifest(), 0.0)
        yield campaign, campaign.evaluator(workers)


@pytest.mark.parametrize("is_in_place", [False, True])
def test_a_fact_that_the_recording_breaks_is_in_no_recipe(project, is_in_place):
    with campaign_on(project, [(1024, 0, is_in_place)]) as (campaign, _):
        starts = list(itertools.islice(campaign.space.starts(), 20))
    assert any(recipe.no_alias for recipe in starts) != is_in_place
    assert any(recipe.aligned and recipe.scalars for recipe in starts)


@pytest.mark.parametrize(
    ("launches", "is_slow", "step"),
    [
        ([(1 << 16, 0, 0), (1 << 12, 0, 0)], lambda launch: launch.grid[0] < 100, "large-grids:blocks=129"),
        ([(1024, 1, 0), (1024, 0, 0)], lambda launch: not launch.integer((3, 0), 1), "flag:parameter=3,value=True"),
    ],
)
def test_a_winner_leaves_the_launches_that_it_slows_to_the_original(project, launches, is_slow, step):
    with campaign_on(project, launches, is_slow) as (campaign, evaluator):
        variant = confirm_best(evaluator, campaign.agreeing[:1], shrinks=False)
    assert list(map(str, variant.recipe.steps)) == [step] and variant.evidence.speedup == 2
    assert [bool(refusal(variant.guard, sample.recording)) for sample in campaign.target.samples] == [False, True]


def test_a_recipe_whose_losses_no_guard_can_tell_from_its_gains_is_turned_down(project):
    launches = [(1 << 16, 0, 0), (1 << 14, 0, 0), (1 << 12, 0, 0)]
    with campaign_on(project, launches, lambda launch: launch.grid[0] == 128) as (campaign, evaluator):
        objection = confirm_best(evaluator, campaign.agreeing[:1], shrinks=False)
    assert objection.endswith("2.000x on one recording, but 0.909x on another")


@pytest.mark.parametrize(("size_matters", "fixed"), [(True, [{2, 3}, {3}]), (False, [{3}])])
def test_a_winner_that_rests_on_a_size_that_varies_is_also_confirmed_without_it(project, size_matters, fixed):
    def time(guard):
        known = {scalar.parameter for scalar in guard.scalars}
        return 100.0 - 40 * (3 in known) - 20 * (2 in known and size_matters)

    with campaign_on(project, [(1024, 1, 0)], time=time) as (campaign, evaluator):
        launch = campaign.target.samples[0].recording.launch
        other = launch.replace(arguments=(*launch.arguments[:2], word(1536, 4), launch.arguments[3]))
        campaign = replace(campaign, target=replace(campaign.target, bit_bounds=((launch, other),)))
        scalars = [{"parameter": 2, "size": 4, "value": 1024}, {"parameter": 3, "size": 1, "value": 1}]
        campaign.store.append(evaluator.submit(campaign.agreeing[0].replace(scalars=scalars)).result())
        variants = finish(campaign, evaluator.workers, 0.0).variants
    assert [{scalar.parameter for scalar in variant.guard.scalars} for variant in variants] == fixed
