"""The quick part of the differential tester: real release builds and guards, with kernels on the CPU executor."""

import os
import random
import subprocess
import sys
from dataclasses import replace

import pytest

from benchmarks.differential import planted
from benchmarks.differential.kernels import Statement, random_kernel
from benchmarks.differential.tester import Plan, comparing, random_subject, shrink, try_seed
from benchmarks.results import FOLDER
from passsearch.formats.recipe import DEFAULT_PASSES, Recipe


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_random_kernels_recipes_and_launches_give_the_plain_bits(seed):
    findings = try_seed(seed, Plan(None, kernels=6, recipes=1, launches=40))
    assert list(map(str, findings.differences)) == []
    assert findings.counts["variant_runs"] > 30 and findings.counts["original_runs"] > 5


@pytest.mark.parametrize("fault", planted.FAULTS)
def test_every_fault_can_still_be_planted(tmp_path, fault):
    planted.plant(fault, tmp_path)
    name, _, faulty = planted.FAULTS[fault]
    assert faulty in (tmp_path / "passsearch" / name).read_text()


def find_and_shrink():
    chance = random.Random(0)
    inner = (Statement("u += v;"), Statement("OUT(1) = A(1) * T(k);"))
    kernel = replace(random_kernel(chance, 9, False), element="float", origin="0", cooperates=False, takes_struct=False)
    kernel = replace(kernel, is_one_loop=False)
    subject = random_subject(replace(kernel, body=(Statement("if (inside) { @ }", (inner,)),)), chance, 12)
    subject = replace(subject, calls=tuple(replace(call, k=1, image=1) for call in subject.calls))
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
