"""Parameters through real compilers. Recordings and times are simulated."""

import contextlib
import shutil
from dataclasses import replace

import pytest

from passsearch.compile.source.parameters import ParameterisedKernel
from passsearch.compile.unit import UnitCode
from passsearch.errors import UsageError
from passsearch.evaluate.builder import Builder
from passsearch.evaluate.measurer import Measurer
from passsearch.evaluate.replayed import LocalWorkers
from passsearch.evaluate.targets import find_targets
from passsearch.formats.bundle import Bundle
from passsearch.formats.manifest import Manifest
from passsearch.search.campaign import open_campaign
from passsearch.search.confirmation.finalists import finish
from passsearch.search.strategies.proposer import Proposer
from passsearch.transforms.words import recipe_sentences
from passsearch.workflow.checking import stale_entries
from passsearch.workflow.pinning_parameters import parameter_recipes
from tests.project import PROGRAMS, Project
from tests.recordings import SimulatedExecutor, add_recording

DECLARED = (PROGRAMS / "tiled.toml").read_text()
COMPILE = ("-c", "tiled.cu", "-o", "tiled.o")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("tiled"))
    project.add("tiled.cu")
    project.write("passsearch.toml", DECLARED)
    project.capture(*COMPILE)
    add_recording(project, "amplify", block=(64, 1, 1))
    project.passsearch("pin", "amplify", "--set", "TILE=32,PER_THREAD=4")
    return project


@pytest.fixture
def pinned(original, tmp_path):
    return Project(shutil.copytree(original.root, tmp_path / "copy"))


def compile_with(project, **values):
    kernel = project.kernel("amplify")
    declared = ParameterisedKernel(UnitCode.load(project.workspace, kernel.capture), kernel.code)
    return declared.compile(declared.recipe({"PER_THREAD": 1, **values}, {"n": 1024}, (16, 1, 1), (64, 1, 1)), 60)


def test_a_pin_takes_its_launch_from_the_recording(original):
    (variant,) = Manifest.load(original.manifest).entries[0].variants
    assert variant.guard.model_dump(exclude_defaults=True) == {
        "block": (64, 1, 1),
        "grid": (16, 1, 1),
        "scalars": ({"parameter": 2, "size": 4, "value": 1024},),
        "launch": {"grid": (8, 1, 1), "block": (32, 1, 1), "shared_bytes": 128},
    }
    assert " ".join(recipe_sentences(variant.recipe)).replace("\N{MULTIPLICATION SIGN}", "x") == (
        "Compiles the source again with the project's own compiler, with PER_THREAD = 4 and TILE = 32. "
        "Runs as a grid of 8x1x1 with blocks of 32x1x1, with 128 bytes of dynamic shared memory. "
        "Knows that argument 3 is 1024. Knows that the grid is 16x1x1. Stands in for launches with blocks of 64x1x1."
    )


def test_a_pin_needs_no_recording_if_it_names_the_launch(original):
    def recipes(grid, **given):
        return parameter_recipes(original.inventory, original.kernel("amplify"), given, grid, (64, 1, 1))

    assert [recipe.launch.grid for recipe in recipes((64, 1, 1), TILE=128, PER_THREAD=4, n=4096)] == [(8, 1, 1)]
    with pytest.raises(UsageError, match="needs a value for n"):
        recipes((64, 1, 1), TILE=128, PER_THREAD=4)
    with pytest.raises(UsageError, match="no recording of amplify shows such a launch"):
        recipes(None, TILE=128, PER_THREAD=4, n=4096)


def test_helpers_and_shared_arrays_are_cloned_and_variables_shared_with_no_sources_at_hand(pinned):
    (pinned.root / "tiled.cu").unlink()
    (pinned.root / "passsearch.toml").unlink()
    fragment, _ = compile_with(pinned, TILE=128)
    assert all("__passsearch" in item.name for item in fragment.items)
    assert sorted((item.kind, item.size) for item in fragment.items if item.is_variable) == [
        ("shared", 0),
        ("shared", 512),
    ]
    assert any("mirrored" in item.name for item in fragment.items) and "gains" in fragment.references
    assert ".maxntid 128, 1, 1" in fragment.text


def test_another_checkout_releases_the_variant_and_a_changed_declaration_makes_it_stale(pinned):
    def stale(old, new):
        pinned.write("passsearch.toml", DECLARED.replace(old, new))
        problems = stale_entries(pinned.inventory, Manifest.load(pinned.manifest), Bundle(pinned.manifest))
        return "".join(problem.message for problem in problems)

    pinned.release(*COMPILE, "-MD", "-MF", "tiled.d", env={"PASSSEARCH_STRICT": "1"})
    assert pinned.has_variant("tiled.o") and "passsearch.toml" in (pinned.root / "tiled.d").read_text()
    assert not stale("2048", "256")
    assert "32 is not a declared value of TILE" in stale("32, ", "")
    assert "declares no parameters" in stale("amplify", "other")
    assert "rebuild through the wrapper" in stale("values = {", "values = { MORE = [1],")
    assert "the kernel's last argument is 2" in stale("n = 2", "n = 3")
    assert "another launch" in stale("4 * TILE", "8 * TILE")


def test_a_faulty_declaration_breaks_no_build(pinned):
    pinned.write("passsearch.toml", "[[parameters]]\nkernel = 3")
    captured = (pinned.root / "tiled.o").stat().st_size
    assert "parameters.kernel: it must be text" in pinned.release(*COMPILE).stderr
    assert not pinned.has_variant("tiled.o")
    assert "no parameters were captured" in pinned.capture(*COMPILE).stderr
    assert (pinned.root / "tiled.o").stat().st_size == captured


class FewerBlocksWin(SimulatedExecutor):
    def time(self, candidate):
        launch = candidate.guard.launch
        return 10.0 * launch.grid[0] + launch.block[0] / 32 if launch else 100.0


def test_the_search_tries_the_combinations_and_confirms_the_best(pinned):
    inventory = pinned.inventory
    (target,) = find_targets(inventory, None)
    measurer = Measurer(pinned.workspace, [target], 0.0, FewerBlocksWin)
    with contextlib.closing(Builder(pinned.workspace, [target.kernel], inventory.captures, 1)) as builder:
        workers = LocalWorkers(builder, measurer)
        traits = replace(workers.traits(target), llvm_obstacle="left out of this test")
        workers.traits = lambda _: traits
        campaign = open_campaign(pinned.workspace, workers, target, Manifest(), 0.0)
        proposer = Proposer(campaign.space, (), 0)
        asked = [recipe for _ in range(10) if (recipe := proposer.ask()).route == "source"]
        assert asked == list(campaign.tilings) and len(asked) == 5
        for trial in campaign.evaluator(workers).try_all(asked):
            assert trial.status == "ok"
            campaign.store.append(trial)
            proposer.tell(trial)
        assert any(recipe.route == "source" for recipe in iter(proposer.ask, None))
        (variant,) = finish(campaign, workers, 0.0).variants
    assert variant.recipe.parameters == {"TILE": 64, "PER_THREAD": 4} and variant.evidence.kind == "measured"
