"""That each family takes the LLVM route and assembles. tests/gpu/test_builtins.py compares the results."""

import contextlib

from passsearch.evaluate.builder import Builder, Built
from passsearch.formats.recipe import DEFAULT_PASSES, Recipe


def test_every_family_compiles(project):
    project.add("builtins.cu")
    project.add("testing.cuh")
    project.capture("-c", "builtins.cu")
    inventory, recipe = project.inventory, Recipe(route="llvm", passes=DEFAULT_PASSES, no_alias=True)
    with contextlib.closing(Builder(project.workspace, inventory.kernels, (), 1)) as builder:
        results = {kernel.code.name: builder.build(kernel.identity.key, recipe, 120) for kernel in inventory.kernels}
    assert len(results) >= 14
    assert {name: result.detail for name, result in results.items() if not isinstance(result, Built)} == {}


def test_flags_and_scopes_reach_the_variant(project):
    project.write(
        "k.cu", "__global__ void k(float* y) { y[0] = sinf(y[1]) + sqrtf(y[2]) * y[3]; atomicAdd_system(y, 1); }"
    )
    project.capture("-c", "k.cu", "--use_fast_math", "-fmad=false")
    project.passsearch("pin", "k")
    ptx = project.passsearch("show", "k", "--ptx").stdout
    assert (
        all(word in ptx for word in ("sin.approx.ftz", "sqrt.approx.ftz", "mul.rn.ftz", "atom.sys"))
        and "fma" not in ptx
    )
