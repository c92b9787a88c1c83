import contextlib

import pytest

from passsearch.formats.inventory import bare_name
from passsearch.formats.recipe import DEFAULT_PASSES, EXACT_FUSIONS, Recipe
from tests.gpu.replaying import Replayer

pytestmark = pytest.mark.gpu

SCALED = [{"name": "scaled-products"}]
FLOATING = {"math_single", "math_double", "arithmetic", "intrinsics"}


@pytest.mark.parametrize(
    "flags", ["", "--use_fast_math", "-ftz=true", "-fmad=false", "-prec-div=false -prec-sqrt=false"]
)
def test_every_family_agrees_with_nvcc_to_the_bit(project, gpu_arch, flags):
    assert disagreeing_families(project, gpu_arch, "builtins.cu", 14, flags) == {}


def test_every_rare_family_agrees_with_nvcc_to_the_bit(project, gpu_arch):
    if gpu_arch != "sm_90":
        pytest.skip("needs clusters and four-bit tensor cores")
    assert disagreeing_families(project, gpu_arch, "rare_builtins.cu", 6, "") == {}


def disagreeing_families(project, gpu_arch, program, count, flags):
    project.add(program)
    project.add("testing.cuh")
    project.capture(*flags.split(), program, "-o", "app", arch=gpu_arch)
    project.passsearch("record", "--", "./app")
    kernels = [k for k in project.inventory.kernels if "cub::" not in k.code.name]
    assert len(kernels) == count
    disagreeing = {}
    with contextlib.closing(Replayer(project)) as replayer:
        for kernel in (k for k in kernels if not flags or bare_name(k.code.name) in FLOATING):
            (case,) = replayer.cases(kernel)
            assert replayer.executor.baseline(case).status == "ok", kernel.code.name
            plain = Recipe(route="llvm", passes=DEFAULT_PASSES, no_alias=True)
            recipes = (plain.replace(fusion=f, steps=steps) for f in EXACT_FUSIONS for steps in ([], SCALED))
            outcomes = (replayer.executor.evaluate(case, replayer.candidate(kernel, r), 0.0, 0) for r in recipes)
            errors = []
            if not any(errors.append(outcome.error) or outcome.status == "ok" for outcome in outcomes):
                disagreeing[kernel.code.name] = errors
    return disagreeing
