import pytest

from passsearch.analysis.accesses import Trace
from passsearch.analysis.addresses import Addresses
from passsearch.analysis.affine import Form, Symbol
from passsearch.analysis.control.graph import Graph
from passsearch.analysis.control.loops import find_loops
from passsearch.analysis.effects import Effect, effects_of
from passsearch.analysis.reach.extents import access_extents
from passsearch.analysis.uniformity import ALL, BLOCKS, Uniformity
from passsearch.formats.guard import FixedInteger
from tests.ir_text import kernel_ir, named

PARAMETERS = "ptr %y, ptr %x, i32 %n"
ROWS = """
entry:
  %t = tid.x
  %b = ctaid.x
  %d = ntid.x
  %first = mul i32 %b, %d
  %row = add i32 %first, %t
  %inside = icmp slt i32 %row, %n
  br i1 %inside, label %loop, label %done
loop:
  %k = phi i32 [0, %entry], [%k1, %loop]
  %walker = phi ptr [%y, %entry], [%further, %loop]
  %start = mul nsw i32 %row, %n
  %index = add nsw i32 %start, %k
  %wide = sext i32 %index to i64
  %cell = getelementptr float, ptr %x, i64 %wide
  %own = load float, ptr %cell
  %common = load float, ptr %walker
  %further = getelementptr i8, ptr %walker, i64 8
  %k1 = add nsw i32 %k, 1
  %more = icmp slt i32 %k1, BOUND
  br i1 %more, label %loop, label %after
after:
  %left = add i32 %k, 1
  br label %done
done:
  %which = phi i32 [1, %entry], [2, %after]
  %size = add i32 %n, %d
  ret void
"""
ROW = {"tid.x", "ctaid.x"}


def analysed(body, before=""):
    module, kernel = kernel_ir(PARAMETERS, body, before).open()
    loops = find_loops(graph := Graph(kernel))
    return named(kernel), Addresses(module, kernel, loops), Uniformity(module, kernel, graph, loops)


def test_an_address_is_a_form_in_threads_turns_and_arguments():
    values, addresses, _ = analysed(ROWS.replace("BOUND", "%n"))
    thread, block, size = (Symbol("register", name) for name in ("tid.x", "ctaid.x", "ntid.x"))
    n, turn = Symbol("argument", ((2, 0), 32)), Symbol("turn", values["k"].block)
    form, assumed, base = addresses.pointer(values["cell"])
    assert base == values["x"] and assumed == {values["first"], values["row"]}
    assert form.stride(thread) == Form.of(4) * Form.of(n) and form.stride(turn).constant == 4
    assert form.given({thread: 3, block: 2, size: 32, n: 100, turn: 5}).constant == 4 * (67 * 100 + 5)
    assert (form * form).stride(thread) is None
    assert addresses.pointer(values["further"]) == (Form.of(8) * Form.of(turn) + Form.of(8), frozenset(), values["y"])


@pytest.mark.parametrize(("bound", "left"), [("%n", set()), ("%t", {"tid.x"})])
def test_what_differs_among_threads(bound, left):
    values, _, uniformity = analysed(ROWS.replace("BOUND", bound))
    expected = {"first": {"ctaid.x"}, "own": ROW, "which": ROW, "left": left}
    expected |= {name: set() for name in ("k", "common", "size")}
    assert {name: uniformity.varies(values[name]) for name in expected} == expected
    assert uniformity.parted(values["k"].block) == ROW and not uniformity.parted(values["size"].block)


@pytest.mark.parametrize(
    ("lines", "indices"),
    [
        ("%v = load i32, ptr %x", set()),
        ("%v = load i32, ptr addrspace(3) @tile", BLOCKS),
        ("%p = addrspacecast ptr addrspace(3) @tile to ptr\n%v = load i32, ptr %p", BLOCKS),
        ("%p = alloca i32\n%v = load i32, ptr %p", ALL),
        ("%v = load volatile i32, ptr %x", ALL),
        ("fence seq_cst\n%v = load i32, ptr %x", ALL),
        ("%v = atomicrmw add ptr %x, i32 1 monotonic", ALL),
        ("%v = call i32 @llvm.nvvm.read.ptx.sreg.laneid()", ALL),
        ('%v = call i32 asm "mov.u32 $0, %laneid;", "=r"()', ALL),
    ],
)
def test_memory_and_calls_differ_too(lines, indices):
    values, _, uniformity = analysed(f"{lines}\nret void", "@tile = addrspace(3) global i32 undef")
    assert uniformity.varies(values["v"]) == indices


@pytest.mark.parametrize(
    ("line", "effects"),
    [
        ("%v = call float @llvm.sqrt.f32(float 2.0)", Effect.NONE),
        ("store i32 1, ptr %x", Effect.WRITES),
        ("%v = load volatile i32, ptr %x", Effect.READS | Effect.ORDERED),
        ("call void @llvm.memset.p0.i64(ptr %x, i8 0, i64 8, i1 false)", Effect.READS | Effect.WRITES),
        ("call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)", Effect.BARRIER),
        ("call void @llvm.nvvm.bar.warp.sync(i32 -1)", Effect.COLLECTIVE),
        ("call void @llvm.nvvm.membar.gl()", Effect.ORDERED),
        ("call void @elsewhere()", Effect.UNKNOWN),
        ("call void %y()", Effect.UNKNOWN),
    ],
)
def test_effects(line, effects):
    kernel = kernel_ir(PARAMETERS, f"{line}\nret void", "declare void @elsewhere()").open()[1]
    assert effects_of(kernel.instructions[0]) == effects


@pytest.mark.parametrize(
    ("text", "used", "unused"),
    [
        ("bmsk.clamp.b32 $0, $1, $1;", "NONE", "NONE"),
        ("vshr.u32.u32.u32.clamp.add $0, $1, $1, $1;", "NONE", "NONE"),
        ("{ mad.lo.cc.u32 $0, $1, $1, $1; madc.hi.u32 $0, $1, $1, 0; }", "NONE", "NONE"),
        ("add.cc.u32 $0, $1, $1;", "UNKNOWN", "UNKNOWN"),
        ("addc.u32 $0, $1, $1;", "UNKNOWN", "UNKNOWN"),
        ("addc.cc.u32 $0, $1, $1; addc.u32 $0, $0, 0;", "UNKNOWN", "UNKNOWN"),
        ("add.cc.u32 $0, $1, $1; addc.cc.u32 $0, $0, 0;", "UNKNOWN", "UNKNOWN"),
        ("{ .reg .pred p; setp.eq.u32 p, $1, 0; @p add.cc.u32 $0, $1, $1; addc.u32 $0, $1, 0; }", "UNKNOWN", "UNKNOWN"),
        ("mov.u32 $0, %laneid;", "COLLECTIVE", "NONE"),
        ("mov.u32 $0, %smid;", "UNKNOWN", "UNKNOWN"),
        ("shfl.sync.up.b32 $0, $1, 1, 0, -1;", "COLLECTIVE", "COLLECTIVE"),
        ("shfl.sync.up.b32 $0, $1, 1, 0, -1; st.shared.u32 [$1], $0;", "UNKNOWN", "UNKNOWN"),
    ],
)
def test_the_effects_of_assembly(text, used, unused):
    call = f'call i32 asm sideeffect "{text}", "=r,r"(i32 %n)'
    kernel = kernel_ir(PARAMETERS, f"%v = {call}\n%w = {call}\nstore i32 %v, ptr %x\nret void").open()[1]
    assert [effects_of(call).name for call in kernel.instructions[:2]] == [used, unused]


def test_a_branch_narrows_an_extent():
    body = ROWS[: ROWS.index("loop:")] + "loop:\n%p = getelementptr i32, ptr %y, i32 %row\nstore i32 0, ptr %p\n"
    module, kernel = kernel_ir(PARAMETERS, body + "ret void\ndone:\nret void").open()
    for n, end in ((100, 400), (1000, 512)):
        fixed = [FixedInteger(parameter=2, size=4, value=n)]
        assert access_extents(Trace(module, kernel), fixed, (4, 1, 1), (32, 1, 1)).fixed == {(0, 0): (0, end)}
