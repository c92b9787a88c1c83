"""What the IR says of a kernel's source, before inlining. It runs in the sandbox."""

from typing import NamedTuple

from passsearch.llvm.c_api import llvm
from passsearch.llvm.module import Module, Target
from passsearch.llvm.types import Type
from passsearch.llvm.values import Op, Value


class Call(NamedTuple):
    """A function's symbol, and where it is defined."""

    symbol: str
    file: str
    line: int


def calls_of(bitcode: bytes, target: Target, kernels: list[str]) -> dict[str, list[Call]]:
    """Each kernel with the functions that it reaches, the nearest first."""
    functions = {function.name: function for function in Module(bitcode, target).definitions}
    callees = {
        name: [call.called_name for call in function.instructions if call.called_name in functions]
        for name, function in functions.items()
    }
    found = {}
    for kernel in kernels:
        order = [kernel] * (kernel in functions)
        for name in order:
            order += [callee for callee in dict.fromkeys(callees[name]) if callee not in order]
        found[kernel] = [Call(name, *functions[name].source_place) for name in order]
    return found


def closures(bitcode: bytes, target: Target, operators: list[str]) -> list[list[tuple[int, int]]]:
    """For each lambda, the kind and size of each value that it captures; none if its code reads none."""
    module = Module(bitcode, target)
    module.run("function(mem2reg)")
    return [_fields(module, function) if function else [] for function in map(module.function, operators)]


def _fields(module: Module, function: Value) -> list[tuple[int, int]]:
    this = function.parameters[function.has_attribute("sret", 1)]
    types = [Type(llvm().GetGEPSourceElementType(user.ref)) for user in this.users if user.op == Op.GEP]
    return [(member.kind, module.size_of(member)) for closure in types[:1] for member in closure.members]
