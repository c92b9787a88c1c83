"""The quick part of the differential tester: real release builds and guards, with kernels on the CPU executor."""

import os
import random
import subprocess
import sys

import pytest

from benchmarks.differential import planted
from benchmarks.differential.kernels import Kernel, Statement
from benchmarks.differential.launches import Call, memory_images
from benchmarks.differential.program import Subject
from benchmarks.differential.tester import WAYS, Plan, comparing, random_subject, shrink, try_seed
from benchmarks.results import FOLDER
from passsearch.formats.recipe import DEFAULT_PASSES, Recipe
from passsearch.transforms.layout.static_shared import StaticShared


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_random_kernels_recipes_and_launches_give_the_plain_bits(seed):
    findings = try_seed(seed, Plan(None, kernels=6, recipes=1, launches=40))
    assert list(map(str, findings.differences)) == []
    assert findings.counts["variant_runs"] > 30 and findings.counts["original_runs"] > 5


def test_a_node_that_may_be_edited_takes_no_variant():
    counts = try_seed(WAYS.index(("-DWAY=kEditedGraph",)), Plan(None, kernels=2, recipes=1, launches=20)).counts
    assert counts["recipes_ok"] and not counts["variant_runs"] and not counts["differences"]


@pytest.mark.parametrize("fault", planted.FAULTS)
def test_every_fault_can_still_be_planted(tmp_path, fault):
    planted.plant(fault, tmp_path)
    name, _, faulty = planted.FAULTS[fault]
    assert faulty in (tmp_path / "passsearch" / name).read_text()


def find_and_shrink():
    body = (Statement("if (inside) { @ }", ((Statement("u += v;"), Statement("OUT(1) = A(1) * T(k);")),)),)
    kernel = Kernel("kernel_9", "float", "0", is_planar=False, takes_struct=False, cooperates=False, body=body)
    call = Call((1, 1), (64, 1), w=64, h=1, pitch=64, k=1, lo=1, pointers=(0, 1 << 14, 2 << 14), image=1)
    subject = Subject(kernel, (call,), tuple(memory_images(kernel, 0)))
    recipe = Recipe(
        route="llvm", passes=DEFAULT_PASSES, aligned=True, scalars=[{"parameter": 8, "size": 4, "value": 1}]
    )
    with comparing([subject], ("-ftz=true",), None) as comparison:
        comparison.compare([recipe])
    print(shrink(comparison.findings.differences[0], None))


def test_a_planted_fault_is_found_and_shrunk(tmp_path):
    planted.plant("ftz_unit_factor", tmp_path)
    code = f"import runpy; runpy.run_path({__file__!r})['find_and_shrink']()"
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}:{FOLDER.parents[1]}"}
    report = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True)
    assert "{ OUT(1) = A(1) * T(k); }" in report and "scalars" in report and "aligned" not in report


def test_dynamic_shared_memory_that_is_made_static_gives_the_plain_bits():
    chance = random.Random(0)
    body = (Statement("line[t] = x; __syncthreads(); y += line[threads - 1 - t];"),)
    kernel = Kernel("kernel_9", "float", "0", False, False, cooperates=True, body=body, has_dynamic_memory=True)
    subject = random_subject(kernel, chance, 60)
    with comparing([subject], ("-fmad=false",), None) as comparison:
        recipes = comparison.program.random_recipes(subject, chance)
        comparison.compare([next(recipe for recipe in recipes if StaticShared.NAME in recipe.model_dump_json())])
    counts = comparison.findings.counts
    assert counts["runs_with_static-shared"] and counts["original_runs"] and not counts["differences"]
