"""What LLVM would make of a kernel, where that differs from the baseline."""

import re
from functools import cache

import numpy as np
import pytest

from passsearch.errors import DeclinedError
from passsearch.nvidia.assemble import Assembler
from tests.emulate.bench import Call, benches, recipe
from tests.project import Project

ONE = [{"parameter": 2, "size": 4, "value": 1}]
DENORMALS = np.resize(np.array([1.5, 1e-40, -3e-42, -2], np.float32), 128)


@pytest.fixture(scope="module")
def bench_of(tmp_path_factory, sandbox):
    @cache
    def captured(compiler):
        project = Project(tmp_path_factory.mktemp(compiler))
        project.add("treacherous.cu")
        flush = "-ftz=true" if compiler == "nvcc" else "-fgpu-flush-denormals-to-zero"
        project.capture(flush, "-c", "treacherous.cu", compiler=compiler)
        return bench_for(project)

    with benches(tmp_path_factory.mktemp("memory"), sandbox) as bench_for:
        yield captured


def compiled(bench, name, **fields):
    return bench.kernel(name).compile(recipe(**fields), bench.sandbox)


def output(bench, name, variant):
    return bench.output(name, Call((np.ones(128, np.float32), DENORMALS, np.int32(1))), variant)[:64]


@pytest.mark.parametrize("compiler", ["nvcc", "clang"])
@pytest.mark.parametrize(
    "name", ["times", "minus", "affine", "through_double", "product", "sometimes", "forwarded", "greater"]
)
def test_a_fact_removes_no_flush(bench_of, compiler, name):
    found = output(bench_of(compiler), name, recipe(scalars=ONE, no_alias=True))
    assert found[1:4:2].tobytes() == np.array([0, -2], np.float32).tobytes()


@pytest.mark.parametrize(
    ("name", "expected"), [("flips", -DENORMALS), ("clears", abs(DENORMALS)), ("signs", abs(DENORMALS))]
)
def test_a_mask_never_flushes(bench_of, name, expected):
    assert output(bench_of("nvcc"), name, recipe(scalars=ONE)).tobytes() == expected[:64].tobytes()


@pytest.mark.parametrize("compiler", ["nvcc", "clang"])
@pytest.mark.parametrize("name", ["signs", "stored_sign"])
def test_the_back_end_takes_no_mask_for_arithmetic_where_the_passes_left_it(bench_of, compiler, name):
    assert "abs.ftz" not in compiled(bench_of(compiler), name, scalars=ONE, passes="memcpyopt,sroa").fragment.text


@pytest.mark.parametrize(("name", "flushes"), [("counted_sign", False), ("literal_sign", True)])
def test_a_known_sign_flushes_only_where_nvcc_knows_it(bench_of, name, flushes):
    bench = bench_of("nvcc")
    texts = bench.unit.ptx.symbols[name].text, compiled(bench, name).fragment.text
    assert ["abs.ftz" in text for text in texts] == [flushes, flushes]


def test_a_mask_that_clang_itself_takes_for_a_negation_stays_one(bench_of):
    assert "neg.ftz" in bench_of("clang").unit.ptx.symbols["flips"].text
    assert "neg.ftz" in compiled(bench_of("clang"), "flips").fragment.text


def test_only_a_product_that_would_vanish_is_protected(bench_of):
    three = [{**ONE[0], "value": 3}]
    assert [compiled(bench_of("nvcc"), "times_double", scalars=s).is_protected for s in (ONE, three, [])] == [
        True,
        False,
        False,
    ]


def test_a_product_that_the_baseline_folds_is_folded_or_the_recipe_declined(bench_of):
    bench = bench_of("nvcc")
    assert not compiled(bench, "weighs").is_protected
    with pytest.raises(DeclinedError, match="the baseline folds"):
        compiled(bench, "weighs", options={"unroll-threshold": 0}, passes="sroa")


@pytest.mark.parametrize("compiler", ["nvcc", "clang"])
def test_recursion_that_the_baseline_lacks_is_declined(bench_of, compiler):
    assert "call" not in compiled(bench_of(compiler), "tail_recursive").fragment.text
    with pytest.raises(DeclinedError, match=r"root.* would recurse"):
        compiled(bench_of(compiler), "tail_recursive", passes="sroa,instcombine,gvn")


def test_the_baselines_own_recursion_stays_unless_its_frames_grow(bench_of):
    bench = bench_of("nvcc")
    assert compiled(bench, "recursive", route="vendor", passes="").fragment.items
    with pytest.raises(DeclinedError, match="more stack a call"):
        compiled(bench, "recursive", passes="sroa", options={"unroll-threshold": 0})


def test_an_access_that_is_traced_only_after_unrolling_is_in_the_proofs(bench_of):
    facts = {"no_alias": True, "grid": (1, 1, 1), "block": (64, 1, 1), "fusion": "unrolled"}
    ahead, behind = (compiled(bench_of("nvcc"), name, **facts).guard.disjoint[1] for name in ("planes", "backwards"))
    assert (ahead.extent, behind.extent) == ((0, 512), (-256, 256))


def test_the_guard_knows_how_far_a_pointer_lies_before_its_accesses(bench_of):
    assert [pointer.far for pointer in compiled(bench_of("nvcc"), "displaced", no_alias=True).guard.disjoint] == [
        512,
        0,
    ]


@pytest.mark.parametrize("route", [{}, {"route": "vendor", "passes": ""}], ids=["llvm", "vendor"])
@pytest.mark.parametrize("name", ["add", "ret", "bra", "nounroll"])
def test_a_kernel_may_be_named_as_a_word_of_ptx_is(bench_of, name, route):
    bench = bench_of("nvcc")
    fragment = compiled(bench, name, **route).fragment
    assert not re.search(r'^\s*(@\S+\s+)?\w+__passsearch|"\w+__passsearch', fragment.text, re.MULTILINE)
    assembler = Assembler.of(bench.project.workspace, bench.capture)
    assert fragment.symbol.encode() in assembler.assemble(
        f"{bench.unit.ptx.subset(fragment.references)}\n{fragment.text}"
    )


def test_a_draft_is_protected_where_its_scalars_need_it(bench_of):
    bench = bench_of("nvcc")
    compiler, three = bench.kernel("times"), [{**ONE[0], "value": 3}]
    recipes = (recipe(scalars=scalars, aligned=aligned) for aligned in (False, True) for scalars in (three, ONE))
    protected = [compiler.compile(drafted, bench.sandbox, is_draft=True).is_protected for drafted in recipes]
    assert protected == [False, True, False, True]
