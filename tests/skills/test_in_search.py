"""Real kernels and the real proposer. Speed-ups are simulated."""

import contextlib
import sys
from pathlib import Path

import pytest

from passsearch.evaluate.builder import Builder
from passsearch.evaluate.targets import find_targets
from passsearch.formats.results.trials import Trial
from passsearch.formats.skill import Change, Library, Skill, Verification
from passsearch.search.distil import distil
from passsearch.search.learning import brief_for, characterise, train
from passsearch.search.space import Space, plain_recipes
from passsearch.search.strategies.advisor import Advisor
from passsearch.search.strategies.proposer import Proposer
from passsearch.skills.library import STARTER
from tests.project import SCALE, Project
from tests.recordings import add_recording

GATHER = """__global__ void gather(double* y, const int* x, int n) {
  __shared__ double tile[128];
  tile[threadIdx.x] = y[x[threadIdx.x]] * 3;
  __syncthreads();
  y[threadIdx.x] = tile[n];
}"""


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    project, found = Project(tmp_path_factory.mktemp("skills")), {}
    project.write("k.cu", SCALE + GATHER)
    project.capture("-c", "k.cu")
    for name in ("scale", "gather"):
        add_recording(project, name)
    with contextlib.closing(Builder(project.workspace, project.inventory.kernels, (), 1)) as builder:
        for name in ("scale", "gather"):
            (target,) = find_targets(project.inventory, name)
            traits = builder.traits(target.kernel.identity.key)
            found[name] = (
                Space(target, traits, plain_recipes(target, traits)[:1]),
                characterise(project.workspace, target, traits.summary)[0],
            )
    return project, found


def simulated(recipe):
    speedup = (1 + recipe.no_alias) * (1.5 if recipe.options.get("unroll-count") == 24 else 1)
    return Trial(recipe=recipe, status="ok", cubin=recipe.key, speedup=speedup * (1.02 if recipe.aligned else 1))


def test_traits_tell_kernels_apart(kernels):
    scale, gather = (set(traits) for _, traits in kernels[1].values())
    assert scale - gather == {"fp32", "loop", "load-in-loop", "store-in-loop", "free-shape"}
    assert gather - scale == {"fp64", "no-loop", "indirect-loads", "shared-memory", "barrier", "fixed-shape"}


def test_a_change_is_fitted_to_each_kernel(kernels):
    change = Change(sizes="scalars", reshape=(32, 8, 1), resident_threads=1024)
    free, fixed = (space.adopting([change], space.llvm) for space, _ in kernels[1].values())
    assert (free.reshape, free.min_blocks, free.scalars[0].value) == ((256, 1, 1), 4, 1024)
    assert (fixed.reshape, fixed.min_blocks) == (None, 8)


def test_only_what_a_fresh_replay_bears_out_is_admitted(kernels):
    space, unrolling = kernels[1]["scale"][0], {"unroll-count": 24}
    winner = space.llvm.replace(no_alias=True, aligned=True, min_blocks=2, options={**unrolling, "enable-pre": 0})
    assert distil(winner, space, lambda recipes: list(map(simulated, recipes))) == [
        (Change(no_alias=True, aligned=True, options=unrolling), pytest.approx(3.06)),
        (Change(no_alias=True), pytest.approx(2)),
        (Change(options=unrolling), pytest.approx(1.5)),
    ]
    assert distil(winner, space, lambda recipes: [simulated(space.llvm) for _ in recipes]) == []
    noise = iter([1.1, 1.2, *[1.0] * 5, 1.1, 1.0])
    assert (
        distil(winner, space, lambda recipes: [Trial(recipe=r, status="ok", speedup=next(noise)) for r in recipes])
        == []
    )


def test_a_skill_leads_where_the_search_would_not_and_is_rewarded(kernels):
    space, traits = kernels[1]["scale"]
    seen = Verification(gpu="none", arch="sm_90", unit="k.cu", kernel="k", speedup=2)
    fields = {"name": "n", "description": "d", "tags": {"loop": 1}, "verified": [seen]}
    good, *others = (Skill(change=Change(options={"unroll-count": count}), **fields) for count in (24, 3, 5, 6, 7))
    skills = {skill.id: skill for skill in (good, *others)}
    brief = brief_for(skills.values(), traits)
    advisor = Advisor(brief, space, 0)
    advised, plain = Proposer(space, (), 0, advisor), Proposer(space, (), 0)
    for proposer in 60 * [advised, plain]:
        proposer.tell(simulated(proposer.ask()))
    assert advised.leaders.speedup == pytest.approx(1.5 * plain.leaders.speedup)
    assert advisor.rounds and all(sets[0] == [] and rewards[0] == 1 for _, sets, rewards in advisor.rounds)
    assert good.id in train(skills, brief, advisor.rounds)[0]
    assert max(skills.values(), key=lambda skill: skill.bias).id == good.id


@pytest.mark.xdist_group("ray")
def test_tune_trains_the_selector_and_admits_its_winner(kernels, library):
    tuning, environment = (
        Path(__file__).parents[1] / "search" / "tuning.py",
        {"PYTHONPATH": str(Path(__file__).parents[2])},
    )
    kernels[0].run(sys.executable, tuning, "ReshapingExecutor", "--kernel", "scale", "--budget", "5", env=environment)
    learned = Library.load(library).skills
    assert any(skill.change.reshape and seen.gpu == "simulated GPU" for skill in learned for seen in skill.verified)
    shipped = {skill.id: skill.bias for skill in Library.load(STARTER).skills}
    assert any(skill.bias != shipped.get(skill.id, 0) for skill in learned)
