import contextlib
import itertools

import pytest

from passsearch.errors import UsageError
from passsearch.evaluate.builder import Builder
from passsearch.evaluate.targets import find_targets
from passsearch.formats.manifest import Manifest
from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial
from passsearch.search.space import Space, plain_recipes
from passsearch.search.strategies.proposer import Proposer
from passsearch.transforms.registry import all_transforms, parse_step, recipe_of
from tests.project import SCALE
from tests.recordings import add_recording

TILED = """__global__ void tiled(float* y, const float* x, int n) {
  __shared__ float tile[128][32];
  for (int j = 0; j < 32; j++) tile[threadIdx.x][j] = x[j * n + threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = tile[threadIdx.x ^ 1][3] * tile[threadIdx.x][7] / 2;
}"""

# test_offers.py, test_switches.py and test_functors.py have kernels that these fit.
FOR_OTHER_KERNELS = {"stage", "spread", "private-bins", "flag", "null", "float", "static-shared", "spill-to-shared"}
FOR_OTHER_KERNELS |= {"large-grids", "functor", "functor-scalar", "functor-range"}


def pin_options(recipe):
    empty = ["passes:pipeline="] * (recipe.route == "llvm" and not recipe.passes)
    return ["--route", recipe.route, *(word for step in (*empty, *recipe.all_steps) for word in ("--step", str(step)))]


def found_by_search(project, name):
    add_recording(project, name)
    (target,) = find_targets(project.inventory, name)
    with contextlib.closing(Builder(project.workspace, [target.kernel], (), 1)) as builder:
        traits = builder.traits(target.kernel.identity.key, target.samples[0].recording.launch)
    proposer = Proposer(Space(target, traits, plain_recipes(target, traits)), (), 0)
    for recipe in itertools.islice(iter(proposer.ask, None), 300):
        proposer.tell(Trial(recipe=recipe, status="ok", cubin=recipe.key, speedup=1 + len(recipe.all_steps) / 10))
        yield recipe


def test_every_recipe_that_a_search_finds_can_be_pinned(project):
    project.write("k.cu", SCALE + TILED)
    project.capture("-c", "k.cu")
    seen = set()
    for name in ("scale", "tiled"):
        recipes = list(found_by_search(project, name))
        for recipe in recipes:
            _, route, *words = pin_options(recipe)
            assert recipe_of(route, map(parse_step, words[1::2])) == recipe
            seen |= {step.name for step in recipe.all_steps}
        longest = max((r for r in recipes[:24] if not r.is_inexact), key=lambda recipe: len(recipe.all_steps))
        project.passsearch("pin", name, *pin_options(longest))
        assert longest in [variant.recipe for e in Manifest.load(project.manifest).entries for variant in e.variants]
    # These come from a project's declarations, or from MLIR.
    declared = {"macro", "launch", "restrict", "unedited-graphs", "mlir", "tile-linalg"}
    assert set(all_transforms()) - seen - FOR_OTHER_KERNELS <= declared


def test_format_1s_fields_are_steps():
    steps = ["no-alias", "block:x=32,y=4", "bounds:min-blocks=2", "llvm-option:name=unroll-count,value=4"]
    fields = Recipe(route="llvm", no_alias=True, block=(32, 4, 1), min_blocks=2, options={"unroll-count": 4})
    assert recipe_of("llvm", map(parse_step, steps)).key == fields.key and not fields.steps


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("jelly", "is not a transform. There are aligned"),
        ("coarsen:w=2", "one of its options: x, y, z"),
        ("coarsen:2", "is not KEY=VALUE"),
        ("coarsen:x=2,x=4", "given twice"),
        ("coarsen:x=two", "not valid"),
        ("bounds", "one of min-blocks and max-registers"),
        ("passes:pipeline=print", "not valid"),
    ],
)
def test_a_bad_step_says_what_is_wrong(text, message):
    with pytest.raises(UsageError, match=message):
        parse_step(text)
