"""Where LLVM on its own would do worse than nvcc, or round differently."""

import re

import pytest


def test_a_math_call_that_does_not_change_leaves_the_loop(hazards):
    ptx = hazards.ptx("repeats_sine", passes="sroa").partition(".entry")[2]
    label = re.findall(r"(\$L\w+):", ptx[: ptx.index("st.global")])[-1]
    loop = ptx[ptx.index(f"{label}:") : ptx.index(f"{label};", ptx.index("st.global"))]
    assert "fma" in ptx and "fma" not in loop


def test_a_local_array_is_unrolled_into_registers(hazards):
    assert ".local" in hazards.ptx("local_table", options={"unroll-threshold": 150}, fusion="free")
    assert ".local" not in hazards.ptx("local_table")


def test_a_small_switch_takes_no_jump_table(hazards):
    assert "brx" not in hazards.ptx("switches")


@pytest.mark.parametrize(("name", "fusion"), [("there_and_back", "single-use"), ("used_later", "sunk")])
def test_a_sparing_fusion_mode_leaves_its_products_alone(hazards, name, fusion):
    assert "fma" in hazards.ptx(name, fusion="unrolled")
    assert ("fma" in hazards.ptx(name, fusion=fusion)) == (hazards.compiler == "clang")
