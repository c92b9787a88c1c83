"""The order in which candidates reach a GPU. Compiles, predictions and times are simulated."""

from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from passsearch.evaluate.appraisal import Appraisal
from passsearch.evaluate.measurer import Opening
from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial
from passsearch.model.features import ANALYTICAL
from passsearch.search.loop import RankedSearch, Ranking, Timing, is_worth_ranking
from passsearch.search.shortlist import CAPACITY


def done(value):
    future = Future()
    future.set_result(value)
    return future


def recipe_with(limit):
    return Recipe(route="vendor", block=(32, 1, 1), max_registers=limit)


class Bench:
    """A recipe's register limit is its predicted time."""

    def __init__(self, limits, code=str):
        self.recipes = map(recipe_with, limits)
        self.code, self.forgotten = code, []

    def ask(self):
        return next(self.recipes, None)

    def tell(self, trial):
        pass

    def forget(self, recipe):
        self.forgotten.append(recipe.max_registers)

    def appraise(self, recipe, sample):
        built = SimpleNamespace(recipe=recipe, code=self.code(limit := recipe.max_registers))
        return done(Appraisal(built, {} if limit == 255 else {ANALYTICAL: limit}, "", seconds=0.06))

    def time(self, built):
        return done(Trial(recipe=built.recipe, status="ok"))

    def patience(self, recipe):
        return 1

    def within(self, seconds):
        return self

    def submit(self, recipe):
        return done(Trial(recipe=recipe, status="ok"))

    def timed(self, width, leader=None, awaited=()):
        keys = {recipe_with(limit).key for limit in awaited}
        search, limits = RankedSearch(self, self, print, Ranking(None, None, leader, bool(leader)), keys), []
        for trials in iter(lambda: search.advance(width, 0), None):
            keys -= {trial.recipe.key for trial in trials}
            limits += [trial.recipe.max_registers for trial in trials]
        assert not keys
        return limits


def test_a_busy_gpu_gets_the_best_first_and_never_the_worst():
    bench = Bench([*range(200, 100, -1), 255])
    timed = bench.timed(width=200)
    assert timed[:4] == [255, 101, 102, 103] and len(timed) == CAPACITY
    assert sorted(timed + bench.forgotten) == [*range(101, 201), 255] and min(bench.forgotten) > max(timed[1:])


def test_no_awaited_recipe_is_left_out():
    bench = Bench(range(254, 54, -1))
    timed = bench.timed(width=100, awaited=range(155, 255))
    assert sorted(timed[:100]) == list(range(155, 255)) and timed[100:102] == [55, 56] and max(bench.forgotten) == 154


def test_a_gpu_that_keeps_up_times_everything():
    assert sorted(Bench(range(200, 100, -1)).timed(width=1)) == list(range(101, 201))


def test_equal_code_takes_one_place():
    bench = Bench(range(20, 120), code=lambda limit: str(limit % 2))
    assert len(bench.timed(width=200)) == 2 and len(bench.forgotten) == 98


def test_a_long_kernels_hopeless_candidates_wait_while_better_ones_may_come():
    bench = Bench([200, 201, 202, 203, 20, 21])
    # One gamble is allowed, and by its length no second one for days.
    bench.time = lambda built: done(Trial(recipe=built.recipe, status="ok", microseconds=1e11))
    assert bench.timed(width=1, leader=Timing(1e6, 20)) == [200, 20, 21, 201, 202, 203]


def test_a_long_kernel_times_its_hopeful_starts_before_any_gamble_or_invention():
    starts = [200, 201, 40, 202, 30]
    # The model cannot rank the last, which would otherwise put it first.
    timed = Bench([*starts, 20, 255]).timed(width=2, leader=Timing(1e6, 20), awaited=starts)
    assert timed[:2] == [40, 30] and sorted(timed[2:]) == [20, 200, 201, 202, 255]


@pytest.mark.parametrize(("microseconds", "is_ranked"), [(50, False), (5000, False), (20_000, True)])
def test_only_a_kernel_that_costs_more_to_time_is_ranked(microseconds, is_ranked):
    assert (
        is_worth_ranking(Appraisal(None, {}, "", seconds=0.06), Opening(microseconds=microseconds), cores=4)
        == is_ranked
    )
