"""Keeps small local arrays in registers, as nvcc does.

nvcc unrolls a loop over such an array whole, even a large one, so that every index is constant. LLVM's limit
for unrolling takes no account of that, and leaves the array in local memory.
"""

from passsearch.llvm.c_api import llvm, set_options
from passsearch.llvm.module import Module
from passsearch.llvm.types import Type
from passsearch.llvm.values import Op

_THRESHOLD = 1500
_UNROLL = "function(loop(loop-unroll-full),sroa,instcombine<no-verify-fixpoint>,gvn,dse,simplifycfg)"


def with_arrays_in_registers(module: Module) -> Module:
    """The module unrolled further, if that frees local memory. LLVM's options are left changed."""
    if not (before := _local_bytes(module)):
        return module
    set_options([f"-unroll-threshold={_THRESHOLD}"])
    unrolled = Module(module.bitcode(), module.target)
    unrolled.run(_UNROLL)
    return unrolled if _local_bytes(unrolled) < before else module


def _local_bytes(module: Module) -> int:
    allocations = (value for value in module.instructions if value.op == Op.ALLOCA)
    return sum(module.size_of(Type(llvm().GetAllocatedType(value.ref))) for value in allocations)
