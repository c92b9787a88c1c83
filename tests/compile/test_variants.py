import random

import pytest

from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.errors import CompileError, DeclinedError
from passsearch.formats.options.passes import FUNCTION_PASSES, LOOP_PASSES, OPTIONS
from passsearch.formats.recipe import DEFAULT_PASSES, Recipe
from passsearch.nvidia.elf import symbol_names
from passsearch.transforms.passes import STARTS, mutate_pipeline


def test_variants_that_clone_the_same_helpers_stand_in_one_unit(hazards):
    recipes = ({}, {"no_alias": True}, {"route": "vendor"})
    fragments = [hazards.compile(name, **r).fragment for name in ("first_caller", "second_caller") for r in recipes]
    cubin = hazards.assembler.assemble("\n".join([hazards.unit.ptx_text, *(f.text for f in fragments)]))
    names = symbol_names(cubin)
    assert {"first_caller", *(fragment.symbol for fragment in fragments)} <= set(names)
    assert sum("calls" in name for name in names) == 1


def test_a_variable_binds_to_the_units_own_or_the_recipe_is_declined(hazards):
    if "_ZL4pair" in hazards.unit.ptx.symbols or "pair" in hazards.unit.ptx.symbols:
        assert [item.kind for item in hazards.compile("uses_pair").fragment.items] == ["entry"]
    else:
        with pytest.raises(DeclinedError, match="no variable"):
            hazards.compile("uses_pair")


@pytest.mark.parametrize("route", ["llvm", "vendor"])
def test_launch_bounds_replace_the_kernels_own_and_guard_the_block(hazards, route):
    variant = hazards.compile("bounded", route=route, block=(64, 1, 1), min_blocks=8)
    assert variant.fragment.items[-1].split_entry()[1].split() == [".maxntid", "64,", "1,", "1", ".minnctapersm", "8"]
    assert variant.guard.block == (64, 1, 1)
    assert ".minnctapersm 2" in hazards.ptx("bounded", route=route)
    with pytest.raises(DeclinedError, match="own launch bounds"):
        hazards.compile("bounded", route=route, block=(256, 1, 1))


def test_a_required_block_size_gets_no_second_directive(hazards):
    text = hazards.unit.ptx_text.replace(".maxntid 128", ".reqntid 128")
    unit = UnitCode(**{**{k: v for k, v in vars(hazards.unit).items() if k != "ptx"}, "ptx_text": text})
    compiler = KernelCompiler(unit, hazards.kernels["bounded"].kernel)
    fragment = compiler.compile(Recipe(route="vendor", block=(128, 1, 1), min_blocks=4), hazards.sandbox).fragment
    assert ".maxntid" not in fragment.text and hazards.assembler.assemble(text + fragment.text)


def test_a_polling_kernel_keeps_its_occupancy(hazards):
    assert [hazards.compile(name).guard.keeps_occupancy for name in ("polls", "accumulate")] == [True, False]


def test_an_unmapped_builtin_is_named_and_leaves_the_vendor_route(hazards):
    obstacle = hazards.kernels["unmapped"].llvm_obstacle(hazards.sandbox)
    # clang's own headers define it.
    assert ("__pm0" in obstacle) == (hazards.compiler == "nvcc")
    assert "add" in hazards.ptx("unmapped", route="vendor")


def test_no_pipeline_copies_a_shuffle_into_a_divergent_branch(hazards):
    chance = random.Random(1)
    pipelines = [*STARTS, *(mutate_pipeline(f"jump-threading,{STARTS[4]},sink", chance) for _ in range(12))]
    for pipeline in pipelines:
        ptx = hazards.ptx("shuffles", passes=pipeline, options={"jump-threading-threshold": 100})
        assert ptx.count("shfl.sync") == 1, pipeline


def test_llvm_knows_every_allowed_pass_and_option(hazards):
    options = {name: greatest if greatest == 1 else 8 for name, (_, greatest) in OPTIONS.items()}
    passes = ",".join([DEFAULT_PASSES, *sorted(FUNCTION_PASSES | LOOP_PASSES)])
    assert "st.global" in hazards.ptx("accumulate", passes=passes, options=options)


def test_a_pass_with_a_bad_parameter_is_a_compile_error(hazards):
    with pytest.raises(CompileError, match="nonsense"):
        hazards.compile("accumulate", passes="gvn<nonsense>")
