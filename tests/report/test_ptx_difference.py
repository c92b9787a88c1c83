from passsearch.report.html.ptx_difference import MAX_LINES, compare_ptx

ORIGINAL = """.entry _Z1k(
  .param .u64 _Z1k_param_0
)
{
  .reg .f32 %f<3>;
  ld.param.u64 %rd1, [_Z1k_param_0];
$L__BB0_2:
  ld.global.f32 %f1, [%rd1];
  @%p1 bra $L__BB0_2;
}"""
RESPELLED = """.entry _Z1k__passsearch_0123456789ab(
  .param .u64 .ptr .align 1 _Z1k__passsearch_0123456789ab_param_0
)
{
  .reg .b32 %r<9>;
  ld.param.b64 %rd7, [_Z1k__passsearch_0123456789ab_param_0];
$L__BB0_5:
  ld.global.b32 %r8, [%rd7];
  @%p3 bra $L__BB0_5;
}"""


def test_names_and_numbering_are_no_difference():
    assert compare_ptx(ORIGINAL, RESPELLED, "_Z1k").lines == []


def test_a_changed_instruction_is_shown_as_written():
    difference = compare_ptx(ORIGINAL, RESPELLED.replace("ld.global", "ld.global.nc"), "_Z1k")
    assert [line for line in difference.lines if line.kind != "same"] == [
        ("removed", "ld.global.f32 %f1, [%rd1];"),
        ("added", "ld.global.nc.b32 %r8, [%rd7];"),
    ]
    assert difference.opcodes == [("ld.global.b32", 1, 0), ("ld.global.nc.b32", 0, 1)]


def test_a_long_difference_is_cut_but_counted_whole():
    difference = compare_ptx(ORIGINAL, RESPELLED + "\nfma.rn.f32 %r1, %r2, %r3, %r4;" * 50_000, "_Z1k")
    assert difference.is_cut and len(difference.lines) <= MAX_LINES
    assert difference.opcodes == [("fma.rn.f32", 0, 50_000)]
