import pytest

from passsearch.nvidia.ptx import PtxModule
from passsearch.nvidia.thread_indices import free_axes

READS = "mov.u32 %r1, %tid.x; mov.u32 %r2, %ntid.x; mov.u32 %r3, %ctaid.x;"
INDEX = "mad.lo.s32 %r4, %r3, %r2, %r1;"
REGISTERS = ".reg .b32 %r<9>; .reg .b64 %rd<9>; .reg .pred %p<2>;"
HELPERS = f"""
.func quiet() {{ {REGISTERS} add.s32 %r1, %r1, 1; ret; }}
.func nosy() {{ {REGISTERS} mov.u32 %r5, %ctaid.x; st.u32 [%rd1], %r5; ret; }}
.func meeting() {{ bar.sync 0; ret; }}
.extern .func elsewhere();
.shared .b32 tile;
"""


def axes_of(body):
    text = f".version 9.0\n.target sm_90\n{HELPERS}.entry k() {{ {REGISTERS} {READS} {body} st.u32 [%rd1], %r4; ret; }}"
    return free_axes(PtxModule(text).reached(["k"]))


@pytest.mark.parametrize(
    "body",
    [
        INDEX,
        "mul.lo.s32 %r5, %r2, %r3; add.s32 %r4, %r1, %r5;",
        "mul.wide.u32 %rd2, %r3, %r2; cvt.u64.u32 %rd3, %r1; add.s64 %rd1, %rd2, %rd3;",
        INDEX + "mov.u32 %r5, %nctaid.x; mul.lo.s32 %r6, %r5, %r2;",
        INDEX + "mov.u32 %r5, %nctaid.x; mad.lo.s32 %r6, %r5, %r2, %r4;",
        "bra $B; $A: add.s32 %r4, %r5, %r1; ret; $B: mul.lo.s32 %r5, %r6, %r2; mov.u32 %r6, %r3; @!%p1 bra $A;",
        INDEX + "{ .reg .b32 %temp; mov.b64 {%temp, %r5}, %rd2; } call.uni quiet, ();",
    ],
)
def test_an_axis_is_free_where_only_the_whole_index_is_used(body):
    assert axes_of(body) == "x"


@pytest.mark.parametrize(
    "more",
    [
        "and.b32 %r5, %r1, 31;",
        "st.u32 [%rd1], %r2;",
        "$L: @%p1 setp.eq.s32 %p1, %r3, 0;",
        "mov.u32 %r5, %nctaid.x; st.u32 [%rd1], %r5;",
        "mov.u32 %r5, %nctaid.x; mad.lo.s32 %r6, %r5, %r2, %r1;",
        "mov.u32 %r5, %nctaid.x; mad.lo.s32 %r6, %r5, %r2, %tid.x;",
        "mov.u32 %r5, %nctaid.x; mad.lo.s32 %r6, %r5, %r4, %r2;",
        "mad.lo.s32 %r5, %r3, 256, %r1;",
        "mad.lo.s32 %r5, %r1, %r2, %r3;",
        "mad.hi.s32 %r5, %r3, %r2, %r1;",
        "mul.lo.s32 %r5, %r3, %r2; st.u32 [%rd1], %r5;",
        # The product wraps, and the sum does not.
        "mul.lo.s32 %r5, %r3, %r2; cvt.u64.u32 %rd2, %r5; cvt.u64.u32 %rd3, %r1; add.s64 %rd1, %rd2, %rd3;",
        "@%p1 mov.u32 %r1, 0;",
        "@%p1 mov.u32 %r1, %r2;",
        "mad.lo.s32 %r1, %r3, %r2, %r1;",
        "{ .reg .b32 t; mov.u32 t, %tid.x; st.u32 [%rd1], t; }",
        "mov.u32 %r5, %laneid;",
        "mov.u64 %rd2, %clock64;",
        "mov.v4.u32 {%r5, %r6, %r7, %r8}, %tid;",
        "ld.volatile.global.u32 %r5, [%rd1];",
        "atom.add.u32 %r5, [%rd1], 1;",
        "{ activemask.b32 %r5; }",
        "mov.u32 %r5, tile;",
        "call.uni nosy, ();",
        "call.uni meeting, ();",
        "call.uni elsewhere, ();",
        "any: .callprototype ()_ (); call %rd1, (), any;",
    ],
)
def test_anything_that_could_show_the_block_binds_it(more):
    assert axes_of(INDEX + more) == ""


def test_an_axis_that_is_not_used_is_not_free():
    assert axes_of("") == ""
