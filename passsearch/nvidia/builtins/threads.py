"""Builtins for warps, blocks and clocks, as bodies of functions whose parameters are %0, %1 and so on."""

import re
from collections.abc import Sequence

_REDUCE = re.compile(r"__reduce_(add|min|max|and|or|xor)_sync_(signed|unsigned)_impl")
_SHUFFLE_MODES = ("idx", "up", "down", "bfly")
_VOTE_MODES = ("all", "any", "uni", "ballot")
_SPACES = {"global": 1, "shared": 3, "constant": 4, "local": 5}


def _forward(result: str, intrinsic: str, arguments: str = "") -> str:
    call = f"call {result} @llvm.{intrinsic}({arguments})"
    return f"{call}\nret void" if result == "void" else f"%r = {call}\nret {result} %r"


def _barrier_reduction(operation: str) -> str:
    test = "%p = icmp ne i32 %0, 0\n"
    intrinsic = f"nvvm.barrier.cta.red.{operation}.aligned.all"
    if operation == "popc":
        return test + _forward("i32", intrinsic, "i32 0, i1 %p")
    return f"{test}%b = call i1 @llvm.{intrinsic}(i32 0, i1 %p)\n%r = zext i1 %b to i32\nret i32 %r"


_BODIES = {
    "llvm.cuda.syncthreads": _forward("void", "nvvm.barrier.cta.sync.aligned.all", "i32 0"),
    "__syncthreads_count": _barrier_reduction("popc"),
    "__syncthreads_and": _barrier_reduction("and"),
    "__syncthreads_or": _barrier_reduction("or"),
    "__threadfence": _forward("void", "nvvm.membar.gl"),
    "__threadfence_block": _forward("void", "nvvm.membar.cta"),
    "__threadfence_system": _forward("void", "nvvm.membar.sys"),
    "__trap": _forward("void", "trap"),
    "__brkpt": _forward("void", "debugtrap"),
    "clock": _forward("i64", "nvvm.read.ptx.sreg.clock64"),
    "clock64": _forward("i64", "nvvm.read.ptx.sreg.clock64"),
    "llvm.nvvm.match.all.sync.i32": _forward("{i32, i1}", "nvvm.match.all.sync.i32p", "i32 %0, i32 %1"),
    "llvm.nvvm.match.all.sync.i64": _forward("{i32, i1}", "nvvm.match.all.sync.i64p", "i32 %0, i64 %1"),
    # A hint for the cache, which changes no result.
    "llvm.nvvm.associate.access.property.p0i8.p0i8": "ret ptr %0",
    "__nvvm_get_smem_pointer": "%p = addrspacecast ptr %0 to ptr addrspace(3)\n"
    "%r = ptrtoint ptr addrspace(3) %p to i32\nret i32 %r",
    "fdivide": "%r = fdiv double %0, %1\nret double %r",
    "fdividef": "%r = fdiv float %0, %1\nret float %r",
    **{
        f"__nv_cvta_generic_to_{name}_impl": f"%p = addrspacecast ptr %0 to ptr addrspace({space})\n"
        f"%r = ptrtoint ptr addrspace({space}) %p to i64\nret i64 %r"
        for name, space in _SPACES.items()
    },
    **{
        f"__nv_cvta_{name}_to_generic_impl": f"%p = inttoptr i64 %0 to ptr addrspace({space})\n"
        f"%r = addrspacecast ptr addrspace({space}) %p to ptr\nret ptr %r"
        for name, space in _SPACES.items()
    },
}


def thread_body(builtin: str, constants: Sequence[int | None]) -> str | None:
    """`constants` has the value of each argument that is a constant integer."""
    if builtin == "llvm.nvvm.shfl.sync.i32" and constants[1] in range(4):
        intrinsic = f"nvvm.shfl.sync.{_SHUFFLE_MODES[constants[1] or 0]}.i32p"
        return _forward("{i32, i1}", intrinsic, "i32 %0, i32 %2, i32 %3, i32 %4")
    if builtin == "llvm.nvvm.vote.sync" and constants[1] in range(4):
        mode = _VOTE_MODES[constants[1] or 0]
        result, member = ("i32", 0) if mode == "ballot" else ("i1", 1)
        vote = f"%v = call {result} @llvm.nvvm.vote.{mode}.sync(i32 %0, i1 %2)"
        return f"{vote}\n%r = insertvalue {{i32, i1}} zeroinitializer, {result} %v, {member}\nret {{i32, i1}} %r"
    if builtin == "llvm.nvvm.memcpy.async.p3i8.p1i8" and constants[0] == 0 and constants[3] in (4, 8, 16):
        copy = f'"cp.async.ca.shared.global [$0], [$1], {constants[3]}, $2;", "l,l,r,~{{memory}}"'
        return f"call void asm sideeffect {copy}(ptr addrspace(3) %1, ptr addrspace(1) %2, i32 %4)\nret void"
    if reduction := _REDUCE.fullmatch(builtin):
        unsigned = "u" if reduction[2] == "unsigned" and reduction[1] in ("min", "max") else ""
        return _forward("i32", f"nvvm.redux.sync.{unsigned}{reduction[1]}", "i32 %1, i32 %0")
    return _BODIES.get(builtin)
