import contextlib
import math
import random
from types import SimpleNamespace

import pytest

from passsearch.analysis.summary import KernelSummary
from passsearch.evaluate.builder import Builder
from passsearch.evaluate.measurer import Measurer
from passsearch.evaluate.replayed import LocalWorkers, ReplayEvaluator
from passsearch.evaluate.statistics import estimate
from passsearch.evaluate.targets import find_targets, of_hot_kernels
from passsearch.formats.manifest import Toolchain
from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial
from passsearch.replay.executor import Baseline, Race
from passsearch.search.confirmation.shrink import shrink
from passsearch.search.loop import Search
from passsearch.search.space import Space, plain_recipes
from passsearch.search.strategies.costs import CompileCosts
from passsearch.search.strategies.novelty import Novelty
from passsearch.search.strategies.proposer import Proposer
from passsearch.search.strategies.thrift import Thrift
from passsearch.transforms.registry import growth, parse_step, recipe_of
from tests.project import SCALE, Project
from tests.recordings import SimulatedExecutor, add_recording


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("strategy"))
    project.write("k.cu", SCALE)
    project.capture("-c", "k.cu")
    add_recording(project, "scale", n=1024)
    add_recording(project, "scale", n=1024, block=(256, 1, 1), nanoseconds=10)
    return opened(project)


def opened(project):
    targets = find_targets(project.inventory, None)
    builder = Builder(project.workspace, [targets[0].kernel], (), 1)
    traits = builder.traits(targets[0].kernel.identity.key)
    builder.close()
    return project, targets, traits


def simulated(recipe):
    """A landscape whose peak needs three choices together."""
    unroll = min(recipe.options.get("unroll-count", 1), 16)
    speedup = (
        (1 + recipe.no_alias * unroll / 8)
        * (1.5 if recipe.reshape == (16, 1, 1) else 1)
        * 1.2 ** (recipe.min_blocks == 5)
    )
    return Trial(recipe=recipe, status="ok", cubin=recipe.key, speedup=speedup)


def test_each_block_shape_is_a_target_with_its_share(bench):
    _, targets, traits = bench
    assert [(target.block[0], round(target.share, 2)) for target in targets] == [(128, 0.99), (256, 0.01)]
    assert isinstance(traits.toolchain, Toolchain) and traits.summary.free_axes == "x"


def test_a_kernels_block_shapes_count_together_towards_the_least_share(bench):
    _, targets, _ = bench
    assert of_hot_kernels(targets, 0.995) == targets and of_hot_kernels(targets[1:], 0.5) == []


@pytest.mark.parametrize(("blocks", "threads"), [(4, {512}), (1, {32, 64, 128, 256, 512})])
def test_a_new_block_keeps_the_resident_threads_of_a_bound(bench, blocks, threads):
    space, chance = space_of(bench), random.Random(0)
    mutants = [space.mutations["reshape"].apply(space.llvm.replace(min_blocks=blocks), chance) for _ in range(60)]
    sizes = ((recipe.min_blocks, (recipe.reshape or recipe.block)[0]) for recipe in mutants)
    assert {count * size for count, size in sizes if 32 <= size <= 512} == threads


def space_of(bench):
    _, targets, traits = bench
    return Space(targets[0], traits, plain_recipes(targets[0], traits)[:1])


def test_only_a_kernel_with_loops_is_unrolled(bench, tmp_path):
    project = Project(tmp_path)
    project.write("k.cu", SCALE.replace("for (int j = 0; j < n; j++) y[i] += x[j]", "y[i] += x[i]"))
    project.capture("-c", "k.cu")
    add_recording(project, "scale", n=1024)
    space = space_of(opened(project))
    assert not any(recipe.options for recipe in space.starts()) and "unroll" not in space.mutations
    assert "unroll" in space_of(bench).mutations


def test_the_leaders_are_varied_before_the_starts_run_out(bench):
    space = space_of(bench)
    proposer, starts, recipes = Proposer(space, (), seed=0), [r for r in space.starts() if space.fits(r)], []
    for _ in starts:
        recipes.append(proposer.ask())
        proposer.tell(simulated(recipes[-1]))
    assert recipes[:32] == space.first_turn() == starts[:32] and any(recipe not in starts for recipe in recipes)
    recipes += (proposer.ask() for _ in starts)
    assert all(start in recipes for start in starts)


def test_the_proposer_climbs_covers_the_space_and_never_repeats(bench):
    proposer, recipes = Proposer(space_of(bench), (), seed=0), []
    for _ in range(400):
        recipes.append(proposer.ask())
        proposer.tell(simulated(recipes[-1]))
    assert len({recipe.key for recipe in recipes}) == 400 and proposer.leaders.speedup == pytest.approx(5.4)
    assert len({recipe.passes for recipe in recipes}) > 30 and not any(recipe.is_inexact for recipe in recipes)


def test_steps_that_copy_code_multiply_its_growth():
    steps = "block:x=128", "jam:x=4,y=2", "coarsen:x=2", "llvm-option:name=unroll-count,value=16", "no-alias"
    assert growth(recipe_of("llvm", map(parse_step, steps))) == 8 * 2 * 4


@pytest.mark.parametrize(
    ("traits", "odds"),
    [({}, (129 / 80) ** 2), ({"has_loops": True}, (9 / 20) ** 2), ({"is_large": True}, (9 / 20) ** 2)],
)
def test_a_small_kernel_without_loops_may_have_more_copies(traits, odds):
    recipe = recipe_of("llvm", map(parse_step, ("block:x=128", "jam:x=4", "coarsen:x=8")))
    assert Thrift(KernelSummary(**traits), Recipe(route="llvm")).odds(recipe) == pytest.approx(odds)


def invented_share_of_slow_compiles(bench, seconds, speedup):
    """One value of a switch is slow to compile here, which no step's growth foretells."""
    space = space_of(bench)
    proposer, starts, slow = Proposer(space, (), seed=0), list(space.starts()), []
    for _ in range(500):
        recipe = proposer.ask()
        is_slow = "disable-lsr" in recipe.options
        outcome = {"speedup": speedup if is_slow else 1, "compile_seconds": seconds if is_slow else 0.1}
        proposer.tell(Trial(recipe=recipe, status="ok", cubin=recipe.key, **outcome))
        slow += [is_slow] * (recipe not in starts)
    return sum(slow) / len(slow)


def test_what_compiles_slowly_is_seldom_tried_unless_it_pays(bench):
    assert invented_share_of_slow_compiles(bench, seconds=0.1, speedup=1.001) > 0.7
    assert 0 < invented_share_of_slow_compiles(bench, seconds=3, speedup=1.001) < 0.15
    assert invented_share_of_slow_compiles(bench, seconds=3, speedup=1.1) > 0.7


@pytest.mark.parametrize(("seconds", "least", "most"), [(0.05, 1, 1), (4, 6, 40)])
def test_only_an_invented_recipe_is_given_up_when_it_compiles_far_longer_than_the_others(bench, seconds, least, most):
    space = space_of(bench)
    proposer, starts, invented = Proposer(space, (), seed=0), list(space.starts()), []
    for _ in range(300):
        patience = proposer.patience(recipe := proposer.ask())
        proposer.tell(Trial(recipe=recipe, status="ok", cubin=recipe.key, speedup=1, compile_seconds=seconds))
        assert (patience == math.inf) == (recipe in starts) or recipe.route == "vendor"
        invented += [patience] * (patience < math.inf)
    assert len(invented) > 100 and least <= min(invented) <= max(invented) <= most


def test_the_search_gives_a_compile_no_more_time_than_its_strategy_would(bench):
    project, targets, traits = bench
    recipes, patience, trials = iter(plain_recipes(targets[0], traits)[:2]), iter((0.0001, math.inf)), []
    strategy = SimpleNamespace(ask=lambda: next(recipes, None), patience=lambda _: next(patience), tell=trials.append)
    with contextlib.closing(Builder(project.workspace, [targets[0].kernel], (), 1)) as builder:
        workers = LocalWorkers(builder, Measurer(project.workspace, targets, 0, SimulatedExecutor))
        Search(strategy, ReplayEvaluator(workers, targets[0], traits.summary)).run(1, lambda: False)
    assert [trial.status for trial in trials] == ["compile-error", "ok"] and "took over" in trials[0].detail


def test_what_changes_no_code_is_seldom_tried(bench, monkeypatch):
    def share_of_repeats():
        proposer, codes = Proposer(space_of(bench), (), seed=0), []
        for _ in range(600):
            recipe = proposer.ask()
            unrolling = {name: value for name, value in recipe.options.items() if name == "unroll-count"}
            plain = recipe.replace(passes="", options=unrolling, codegen_level=3)
            proposer.tell(simulated(plain).replace(recipe=recipe))
            codes.append(plain.key)
        assert proposer.leaders.speedup == pytest.approx(5.4)
        return 1 - len(set(codes)) / len(codes)

    sieved = share_of_repeats()
    monkeypatch.setattr(Novelty, "odds", lambda *_: 1)
    assert sieved < 0.8 * share_of_repeats()


def test_a_part_that_changed_the_code_is_still_tried_beside_one_that_did_not():
    def recipe(number, *passes):
        return Recipe(route="llvm", passes=",".join(("gvn", *passes)), block=(64, 1, 1), max_registers=32 + number)

    novelty = Novelty()
    for number in range(6):
        for passes, code in (((), "plain"), (("dce",), "plain"), (("licm",), "hoisted")):
            novelty.tell(Trial(recipe=recipe(number, *passes), status="ok", cubin=f"{code} {number}"))
    assert novelty.odds(recipe(6)) >= 1
    novelty.tell(Trial(recipe=recipe(6), status="ok", cubin="plain 6"))
    assert 0 < novelty.odds(recipe(6, "dce")) < 0.1 and novelty.odds(recipe(6, "dce", "licm")) >= 1


def test_costs_do_not_depend_on_the_hosts_speed():
    recipes = [Recipe(route="llvm", passes=passes) for passes in ("gvn", "gvn,licm", "licm,sroa")]
    learned = []
    for speed in (1, 40):
        costs = CompileCosts(KernelSummary())
        for recipe, seconds in [*zip(recipes, (1, 5, 5), strict=True)] * 100:
            costs.tell(Trial(recipe=recipe, status="ok", compile_seconds=seconds / speed))
        learned.append(costs.of(Recipe(route="llvm", passes="licm,gvn")) / costs.of(recipes[0]))
    assert learned[0] == pytest.approx(learned[1], rel=0.01) and learned[0] == pytest.approx(5, rel=0.2)


def test_a_trial_tells_what_its_compile_took_even_if_that_failed(bench):
    project, targets, traits = bench
    key, plain = targets[0].kernel.identity.key, plain_recipes(targets[0], traits)[0]
    with contextlib.closing(Builder(project.workspace, [targets[0].kernel], (), 1)) as builder:
        late, built = builder.build(key, plain, 0.001), builder.build(key, plain, 60)
    assert late.status == "compile-error" and late.compile_seconds > 0
    trial = Measurer(project.workspace, targets, 0, SimulatedExecutor).trial(targets[0].key, traits.summary, built)
    assert trial.compile_seconds == built.seconds > 0


def invented_growths(bench, speedup):
    space = space_of(bench)
    proposer, starts, growths = Proposer(space, (), seed=0), list(space.starts()), []
    for _ in range(500):
        recipe = proposer.ask()
        proposer.tell(Trial(recipe=recipe, status="ok", cubin=recipe.key, speedup=speedup(growth(recipe))))
        growths += [growth(recipe)] * (recipe not in starts)
    return growths


def test_code_grows_far_only_where_that_pays(bench):
    idle = invented_growths(bench, lambda grown: 1 + grown / 10_000)
    assert 0 < sum(grown > 16 for grown in idle) < 0.15 * len(idle)
    assert max(invented_growths(bench, math.sqrt)) == 8 * math.sqrt(128)


def test_the_vendor_route_alone_joins_shapes_and_bounds_and_runs_out(bench):
    _, targets, traits = bench
    recipes = list(iter(Proposer(Space(targets[0], traits, []), (), seed=0).ask, None))
    assert 5 < len(recipes) < 400 and {recipe.route for recipe in recipes} == {"vendor"}
    assert any(recipe.reshape and recipe.min_blocks for recipe in recipes)
    assert not any(recipe.reshape for recipe in space_of(bench).starts() if recipe.route == "vendor")


def test_a_winner_shrinks_to_what_matters():
    needed = Recipe(route="llvm", passes="default<O3>", block=(128, 1, 1), no_alias=True, options={"unroll-count": 16})
    padded = needed.replace(
        passes="gvn,default<O3>", aligned=True, min_blocks=2, options={**needed.options, "enable-pre": 0}
    )
    assert shrink(padded, lambda recipes: list(map(simulated, recipes))).recipe == needed


@pytest.mark.parametrize(("baseline", "variant", "wins"), [(5, 5, 0), (5, 4.8, 0), (100, 100, 0), (100, 90, 50)])
def test_only_a_clear_gain_is_a_win(baseline, variant, wins):
    chance = random.Random(0)

    def race():
        return Race(*(tuple(chance.gauss(time, time / 50) for _ in range(41)) for time in (baseline, variant)))

    assert sum(estimate([race()], [1]).is_win for _ in range(50)) == wins


def test_a_gain_on_one_recording_does_not_excuse_a_loss_on_another():
    assert not estimate([Race((100,) * 9, (50,) * 9), Race((10,) * 9, (12,) * 9)], [9, 1]).is_win


@pytest.mark.parametrize(
    ("baseline", "rtol", "obstacle"),
    [
        (Baseline("writes-nothing", 5), 0, "change no memory"),
        (Baseline("unfaithful", 5), 0, "differs from what the application saw"),
        (Baseline("unstable", 5, noise=2e-7), 0, "--rtol 1e-06"),
        (Baseline("unstable", 5, noise=2e-7), 1e-6, ""),
    ],
)
def test_a_baseline_that_is_no_evidence_stops_the_search(bench, baseline, rtol, obstacle):
    project, targets, traits = bench
    executor = type("Executor", (SimulatedExecutor,), {"baseline": lambda self, case: baseline})
    found = Measurer(project.workspace, targets, rtol, executor).open(targets[0].key, traits.summary).obstacle
    assert obstacle in found and bool(found) == bool(obstacle)


@pytest.mark.parametrize(("noise", "is_searched"), [(math.inf, True), (1e-7, False)])
def test_a_race_on_scrambled_inputs_alone_falls_back_to_nudged_ones_but_float_noise_does_not(bench, noise, is_searched):
    project, targets, traits = bench

    class Executor(SimulatedExecutor):
        def baseline(self, case):
            return Baseline("unstable", 5, noise) if case.inputs == "scrambled" else Baseline("ok", 5)

    opening = Measurer(project.workspace, targets, 0, Executor).open(targets[0].key, traits.summary)
    assert (not opening.obstacle) == is_searched


def test_a_baseline_that_writes_only_on_perturbed_inputs_is_searched(bench):
    project, targets, traits = bench

    class Executor(SimulatedExecutor):
        def baseline(self, case):
            return Baseline("writes-nothing" if case.inputs == "recorded" else "ok", 5)

    assert not Measurer(project.workspace, targets, 0, Executor).open(targets[0].key, traits.summary).obstacle
