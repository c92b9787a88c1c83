"""Each transform on a few lines of IR."""

import pytest

from passsearch.compile import stages
from passsearch.errors import DeclinedError
from passsearch.formats.capture import Arithmetic
from passsearch.llvm.module import Module
from passsearch.transforms.registry import parse_step, recipe_of
from passsearch.transforms.transform import Entry
from tests.ir_text import check, kernel_ir

AXPY = """
  %t = tid.x
  %b = ctaid.x
  %d = ntid.x
  %first = mul i32 %b, %d
  %i = add i32 %first, %t
  %place = add nsw i32 %i, %n
  %from = getelementptr float, ptr %x, i32 %place
  %v = load float, ptr %from
  %product = fmul contract float %v, 3.0
  %sum = fadd contract float %product, %v
  %to = getelementptr float, ptr %y, i32 %i
  store float %sum, ptr %to
  ret void
"""
BARRIER = "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)\n"
TILE = """
  %t = tid.x
  %cell = getelementptr [32 x [32 x float]], ptr addrspace(3) @tile, i32 0, i32 %t, i32 0
  store float 1.0, ptr addrspace(3) %cell
  %v = load float, ptr addrspace(3) @tile
  store float %v, ptr %y
  ret void
"""
BLOCK = "block:x=32"


def rewritten(steps, body=AXPY, before=""):
    recipe = recipe_of("llvm", map(parse_step, steps.split()))
    ir, conditions = stages.specialise(kernel_ir("ptr %y, ptr %x, i32 %n", body, before), recipe, Arithmetic(), False)
    return ir, recipe, conditions


def text_of(*arguments):
    ir = rewritten(*arguments)[0]
    return Module(ir.bitcode, ir.target).text()


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("", "call float @llvm.fma.f32(float %v, float 3.0...%v)\nnot fadd contract"),
        ("fusion:mode=free", "fmul contract\nfadd contract\nnot fma"),
        ("no-alias", "load float...!invariant.load...!alias.scope\nstore float...!noalias\nnot ptr noalias"),
        ("aligned", "@k(ptr align 16 %y, ptr align 16 %x"),
        ("scalar:parameter=2,size=4,value=7", "add nsw i32 7, %i"),
        (
            "range:parameter=2,size=4,least=8,greatest=64,multiple=4",
            "and i32 %n, -4\nicmp sle i32 8, %\nllvm.assume\nicmp sle i32 %..., 64",
        ),
        (BLOCK, "mul i32 %b, 32\nnot call i32 @llvm.nvvm.read.ptx.sreg.ntid.x"),
        (f"{BLOCK} grid:x=5", "ctaid.x(), !range !1\n!1 = !{i32 0, i32 5}"),
        (f"{BLOCK} reshape:x=128", "mul i32 %b, 128"),
        (
            f"{BLOCK} coarsen:x=2",
            "mul i32 ..., 2\nstore float\nstore float\nnot call void @passsearch",
        ),
    ],
)
def test_what_a_step_makes_of_the_ir(steps, expected):
    check(text_of(steps), expected)


def test_facts_name_what_the_guard_must_check():
    disjoint, aligned = rewritten(f"no-alias aligned {BLOCK} grid:x=2 scalar:parameter=2,size=4,value=1")[2]
    assert [(pointer.written, pointer.extent) for pointer in disjoint.pointers] == [(True, (0, 256)), (False, (4, 260))]
    assert [pointer.parameter for pointer in aligned.pointers] == [0, 1]


@pytest.mark.parametrize("step", ["reshape:x=64", "coarsen:x=2"])
@pytest.mark.parametrize("body", [BARRIER + AXPY, AXPY.replace("%i, %n", "%t, %n")], ids=["barrier", "bare index"])
def test_geometry_stays_where_threads_could_tell(step, body):
    with pytest.raises(DeclinedError, match="could change what the kernel computes"):
        rewritten(f"{BLOCK} {step}", body)


def test_a_padded_array_grows():
    before = "@tile = internal addrspace(3) global [32 x [32 x float]] undef, align 4"
    step = "layout:array=0,name=tile,shape=32x32,element=4,unit=4,padding.row=32,padding.gap=1"
    check(text_of(f"{BLOCK} {step}", TILE, before), "addrspace(3) global [4220 x i8]\nnot global [32 x [32")


def test_passes_run_with_their_options(sandbox):
    loop = """entry:\n br label %loop\nloop:
      %i = phi i32 [0, %entry], [%next, %loop]
      store volatile i32 %i, ptr %y
      %next = add i32 %i, 1
      %more = icmp ult i32 %next, 3000
      br i1 %more, label %loop, label %done\ndone:\n ret void"""
    for count in (1, 3):
        ir, recipe, _ = rewritten(f"passes:pipeline=default<O3> llvm-option:name=unroll-count,value={count}", loop)
        assert sandbox.call(stages.optimise, ir, recipe).count("st.volatile") == count


@pytest.mark.parametrize(
    ("step", "directives"),
    [("min-blocks=4", {"maxntid": "32, 1, 1", "minnctapersm": "4"}), ("max-registers=40", {"maxnreg": "40"})],
)
def test_bounds_become_directives(step, directives):
    entry = Entry({"maxntid": "32, 1, 1", "minnctapersm": "1"}, "", (32, 1, 1), allows_register_bounds=True)
    parse_step(f"bounds:{step}").edit(entry)
    assert entry.directives == directives


@pytest.mark.parametrize(
    ("scaling", "joined"), [("fmul float %p, 0.5", 2), ("fdiv float %p, -8.0", 2), ("fmul float %p, 3.0", 0)]
)
def test_only_a_scaled_product_is_left_for_ptxas_to_round(sandbox, scaling, joined):
    body = f"""%a = load float, ptr %x\n%b = load float, ptr %y\n%p = fmul float %a, %b\n%q = {scaling}
      %square = fmul float %q, %q\nstore float %square, ptr %y\nret void"""
    ir, recipe, _ = rewritten("passes:pipeline=default<O3>", body)
    entry, step = Entry({}, sandbox.call(stages.optimise, ir, recipe), None, True), parse_step("scaled-products")
    step.edit(entry)
    assert (entry.body.count("mul.f32"), entry.body.count("mul.rn.f32")) == (joined, 3 - joined)
    assert bool(step.survey(ir, None, None).offers) == bool(joined)
