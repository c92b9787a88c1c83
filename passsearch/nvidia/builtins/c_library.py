"""What the C library's headers leave as calls, as bodies of functions whose parameters are %0, %1 and so on."""

# What these bodies call, besides intrinsics.
DECLARATIONS = (
    "declare void @__assertfail(ptr, ptr, i32, ptr, i64)",
    "declare double @__nv_scalbn(double, i32)",
    "declare float @__nv_scalbnf(float, i32)",
)


def _scale_by_long(of: str, function: str) -> str:
    return f"""%low = call i64 @llvm.smax.i64(i64 %1, i64 -2147483648)
%clamped = call i64 @llvm.smin.i64(i64 %low, i64 2147483647)
%exponent = trunc i64 %clamped to i32
%r = call {of} @{function}({of} %0, i32 %exponent)
ret {of} %r"""


C_BODIES = {
    "__assert_fail": "call void @__assertfail(ptr %0, ptr %1, i32 %2, ptr %3, i64 1)\nret void",
    # With _FORTIFY_SOURCE, and as __builtin_memcpy, these two stay calls.
    "memcpy": "call void @llvm.memcpy.p0.p0.i64(ptr %0, ptr %1, i64 %2, i1 false)\nret ptr %0",
    "memset": "%byte = trunc i32 %1 to i8\n"
    "call void @llvm.memset.p0.i64(ptr %0, i8 %byte, i64 %2, i1 false)\nret ptr %0",
    "scalbln": _scale_by_long("double", "__nv_scalbn"),
    "scalblnf": _scale_by_long("float", "__nv_scalbnf"),
}
