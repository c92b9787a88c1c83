"""Builtins for clusters of blocks, as bodies of functions whose parameters are %0 and %1.

All are assembly, which no analysis sees through and no step restructures. LLVM's own intrinsics would pass for a
block's barrier, and for a pointer that cannot lead back to the array that it was mapped from.
"""

from collections.abc import Sequence

_BY_AXIS = ("cluster_nctaid", "cluster_ctaid", "nclusterid", "clusterid")
_REGISTERS = ("cluster_ctarank", "cluster_nctarank", *(f"{name}.{axis}" for name in _BY_AXIS for axis in "xyz"))
_BARRIERS = {0: "arrive", 1: "wait", 16: "arrive.relaxed"}


def _ordering(instruction: str) -> str:
    return f'call void asm sideeffect "{instruction};", "~{{memory}}"()\nret void'


def _query(result: str, text: str, constraints: str, arguments: str = "") -> str:
    return f'%r = call {result} asm sideeffect "{text}", "{constraints}"({arguments})\nret {result} %r'


# By a builtin's name and its leading constant.
_BODIES: dict[tuple[str, int | None], str] = {
    **{("cluster.barrier", code): _ordering(f"barrier.cluster.{action}") for code, action in _BARRIERS.items()},
    **{
        ("read.cluster.info.i32", code): _query("i32", f"mov.u32 $0, %{name};", "=r")
        for code, name in enumerate(_REGISTERS, 1)
    },
    ("read.cluster.info.i1", 0): _query("i1", "mov.pred $0, %is_explicit_cluster;", "=b"),
    ("membar", 4): _ordering("fence.sc.cluster"),
    ("cluster.get.rank", None): _query("i32", "getctarank.u64 $0, $1;", "=r,l", "ptr %0"),
    ("cluster.set.rank", None): _query("ptr", "mapa.u64 $0, $1, $2;", "=l,l,r", "ptr %0, i32 %1"),
}


def cluster_body(builtin: str, constants: Sequence[int | None]) -> str | None:
    if not (builtin.startswith("llvm.nvvm.") and constants):
        return None
    return _BODIES.get((builtin.removeprefix("llvm.nvvm."), constants[0]))
