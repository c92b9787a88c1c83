import re

import pytest

from passsearch.analysis.reach.formulas import evaluated, from_text
from passsearch.errors import DeclinedError
from passsearch.formats.recipe import EXACT_FUSIONS
from passsearch.formats.recording import Launch


def loads_of_first_element(ptx):
    """The most loads of any one address."""
    addresses = re.findall(r"ld\.global\S*32\s+%\w+, (\[.*?\])", ptx)
    return max(map(addresses.count, addresses))


@pytest.mark.parametrize("name", ["accumulate", "in_struct"])
def test_no_alias_takes_the_store_out_of_a_loop(hazards, name):
    unrolled = {"options": {"unroll-count": 8, "unroll-threshold": 1000}}
    assert hazards.ptx(name, **unrolled).count("st.global") >= 8
    variant = hazards.compile(name, no_alias=True, **unrolled)
    assert variant.fragment.text.count("st.global") == 1 and "ld.global.nc" in variant.fragment.text
    slots = [(pointer.slot, pointer.written) for pointer in variant.guard.disjoint]
    assert slots == [((0, 0), True), ((1, 0) if name == "accumulate" else (0, 8), False)]


def test_no_alias_reuses_a_load_across_a_traced_store(hazards):
    assert [loads_of_first_element(hazards.ptx("reused", no_alias=told)) for told in (False, True)] == [2, 1]


@pytest.mark.parametrize("name", ["across_barrier", "across_variable", "across_loaded"])
def test_no_alias_never_reuses_a_load_across_what_the_guard_cannot_see(hazards, name):
    ptx = hazards.ptx(name, no_alias=True)
    assert loads_of_first_element(ptx) == 2 and ".nc" not in ptx


def test_a_struct_member_that_the_kernel_changes_is_traced_to_its_new_value(hazards):
    assert [pointer.slot for pointer in hazards.compile("changed_struct", no_alias=True).guard.disjoint] == [(0, 0)]


@pytest.mark.parametrize(("name", "forward"), [("accumulate", True), ("stencil", True), ("backwards", False)])
def test_only_a_pointer_used_at_offsets_from_zero_up_is_forward(hazards, name, forward):
    assert hazards.compile(name, no_alias=True).guard.disjoint[1].forward == forward


def test_module_variables_are_neither_folded_nor_made_facts(hazards):
    variant = hazards.compile("reads_table", no_alias=True, aligned=True)
    assert "[table+4]" in variant.fragment.text and "[state]" in variant.fragment.text
    assert [item.kind for item in variant.fragment.items] == ["entry"]
    assert [pointer.slot for pointer in (*variant.guard.disjoint, *variant.guard.aligned)] == [(0, 0), (0, 0)]


@pytest.mark.parametrize("fusion", EXACT_FUSIONS)
def test_a_fixed_scalar_never_folds_a_product_that_the_baseline_fuses(hazards, fusion):
    ptx = hazards.ptx("folded", fusion=fusion, scalars=[{"parameter": 1, "size": 4, "value": 7}])
    assert "fma.rn.f32" in ptx and "0f40E00000" in ptx and "add.rn.f32" not in ptx


def test_a_product_that_is_also_stored_fuses_as_the_baseline_does(hazards):
    baseline_fuses = "fma" in hazards.unit.ptx.symbols["shared_product"].text
    assert baseline_fuses == (hazards.compiler == "clang")
    assert ("fma.rn" in hazards.ptx("shared_product")) == baseline_fuses


def test_a_scalar_that_the_kernel_lacks_is_declined(hazards):
    with pytest.raises(DeclinedError, match="no 4-byte integer"):
        hazards.compile("folded", scalars=[{"parameter": 0, "size": 4, "value": 7}])


@pytest.mark.parametrize(
    ("name", "axes"),
    [
        ("accumulate", "x"), ("plane", "xy"), ("strided", "x"), ("uses_lane", ""), ("uses_shared", ""),
        ("uses_atomics", ""), ("uses_assembly", ""), ("shuffles", ""), ("across_barrier", ""),
    ],
)  # fmt: skip
@pytest.mark.parametrize("route", ["llvm", "vendor"])
def test_a_block_is_reshaped_only_where_threads_are_independent(hazards, name, axes, route):
    assert hazards.summary(name).free_axes == axes
    for changed, shape in (("x", (32, 1, 1)), ("y", (128, 2, 1)), ("xy", (64, 2, 1))):
        if changed in axes:
            assert hazards.compile(name, route=route, block=(128, 1, 1), reshape=shape).guard.reshape == shape
        else:
            with pytest.raises(DeclinedError, match="could change"):
                hazards.compile(name, route=route, block=(128, 1, 1), reshape=shape)


def test_a_divisor_lets_one_variant_load_vectors_at_many_sizes(hazards):
    facts = {"no_alias": True, "aligned": True, "options": {"unroll-count": 4}}
    multiples = [{"parameter": 2, "size": 4, "least": 1, "greatest": 1 << 20, "multiple": 4}]
    assert ".v4" not in hazards.ptx("rows", **facts)
    variant = hazards.compile("rows", ranges=multiples, **facts)
    assert ".v4" in variant.fragment.text and variant.guard.ranges[0].multiple == 4


def test_a_known_grid_and_size_remove_the_bounds_check(hazards):
    facts = {"block": (128, 1, 1), "scalars": [{"parameter": 2, "size": 4, "value": 1024}]}
    assert ["setp" in hazards.ptx("copies", grid=grid, **facts) for grid in (None, (9, 1, 1), (8, 1, 1))] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("name", "extents"),
    [
        ("copies", [(0, 400), (0, 400)]),
        ("rows", [(0, 512), (0, 51200)]),
        ("inner", [(4, 396), (0, 400)]),
        ("backwards", [(0, 512), (-400, 112)]),
        ("after_loop", [(0, 404), (0, 400)]),
        ("gathers", [None, (0, 400)]),
    ],
)
def test_sizes_bound_what_each_pointer_touches(hazards, name, extents):
    facts = {"no_alias": True, "block": (64, 1, 1), "scalars": [{"parameter": 2, "size": 4, "value": 100}]}
    assert [pointer.extent for pointer in hazards.compile(name, grid=(2, 1, 1), **facts).guard.disjoint] == extents
    guard = hazards.compile(name, no_alias=True).guard
    launch = Launch(grid=(2, 1, 1), block=(64, 1, 1), arguments=("", "", "64000000"))
    at_launch = evaluated(from_text(guard.formulas), launch)
    assert [None if p.formula is None else at_launch[p.formula] for p in guard.disjoint] == extents


def test_coarsening_repeats_the_work_of_independent_threads_only(hazards):
    variant = hazards.compile("copies", block=(128, 1, 1), coarsen=(4, 1, 1))
    assert variant.fragment.text.count("st.global") == 4 and variant.guard.coarsen == (4, 1, 1)
    for name, factors in (("uses_shared", (2, 1, 1)), ("copies", (1, 2, 1))):
        with pytest.raises(DeclinedError, match="could change"):
            hazards.compile(name, block=(128, 1, 1), coarsen=factors)


def test_element_types_come_from_the_ir(hazards):
    summary = hazards.summary("typed")
    layouts = {
        slot: (layout.period, [(e.offset, e.kind) for e in layout.floats]) for slot, layout in summary.layouts.items()
    }
    assert layouts == {(0, 0): (16, [(0, "f64"), (12, "f32")]), (1, 0): (4, [(0, "f32")]), (2, 0): (4, [])}
    assert summary.floats == (((3, 0), "f32"),)
