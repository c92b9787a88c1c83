"""The CPU executor against recordings that were made on an H100."""

import random
from pathlib import Path

import pytest

from passsearch.formats.recipe import EXACT_FUSIONS
from passsearch.record.archive import unpack
from passsearch.transforms.passes import STARTS, mutate_pipeline
from tests.emulate import tampering
from tests.emulate.bench import recipe
from tests.emulate.recorded import agreement
from tests.emulate.test_differential import LINE, RANGES, SCALARS, TRANSFORMS
from tests.project import Project

SAMPLES = Path(__file__).parents[1] / "samples" / "h100"


def recorded(project, name, *flags):
    project.add(f"{name}.cu")
    project.add("testing.cuh")
    project.capture("-O3", *flags, "-c", f"{name}.cu")
    unpack(SAMPLES / f"{name}.zip", project.inventory)
    return project


def random_recipe(chance, is_free):
    passes = chance.choice(STARTS)
    for _ in range(chance.randrange(1, 8)):
        passes = mutate_pipeline(passes, chance)
    facts = chance.choice(({}, {"scalars": SCALARS}, {"ranges": RANGES}))
    shapes = [{}, LINE, *[{**LINE, "reshape": (32, 1, 1)}, {"block": LINE["block"], "coarsen": (2, 1, 1)}] * is_free]
    options = chance.choice(({}, {"unroll-count": 4}, {"unroll-runtime": 1}))
    flags = {name: chance.random() < 0.7 for name in ("no_alias", "aligned")}
    return recipe(passes=passes, options=options, **flags, **facts, **chance.choice(shapes))


@pytest.fixture(scope="module")
def transformed(tmp_path_factory):
    return recorded(Project(tmp_path_factory.mktemp("transformed")), "transformed")


def test_every_family_of_builtins_gives_what_the_gpu_wrote(project, sandbox):
    agreeing = agreement(recorded(project, "builtins", "-fmad=false"), sandbox, lambda _: [recipe(no_alias=True)])
    assert len(agreeing) == 11 and {name for name, found in agreeing.items() if found != [True]} == set()


def test_every_transform_and_random_recipes_give_what_the_gpu_wrote(transformed, sandbox):
    def recipes_for(name):
        if name == "smooths":
            return [recipe(**fields) for fields in TRANSFORMS.values()]
        chance = random.Random(name)
        return [random_recipe(chance, is_free=name == "tables") for _ in range(2 * (name != "fuses"))]

    agreeing = agreement(transformed, sandbox, recipes_for)
    assert sum(map(len, agreeing.values())) == len(TRANSFORMS) + 8
    assert {name for name in agreeing if not all(agreeing[name])} == set()


def test_a_recording_tells_the_fusion_modes_apart(transformed, sandbox):
    modes = [recipe(fusion=fusion) for fusion in EXACT_FUSIONS]
    unfused, *fused = agreement(transformed, sandbox, lambda name: [None, *modes] * (name == "fuses"))["fuses"]
    assert not unfused and any(fused) and not all(fused)


def test_a_planted_error_in_the_last_bit_is_caught(transformed, sandbox):
    broken, variant = tampering.Tampered(sandbox, tampering.fuse_after_the_facts), recipe(**TRANSFORMS["all"])
    assert agreement(transformed, broken, lambda name: [variant] * (name == "smooths"))["smooths"] == [False]
