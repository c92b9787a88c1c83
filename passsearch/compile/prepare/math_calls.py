"""Shares equal calls of libdevice's functions, and takes them out of loops, as nvcc does.

This must come before they are inlined. After that, sin() is a tangle of branches and a local table, which no
pass can move.
"""

from passsearch.llvm.module import Module
from passsearch.llvm.types import TypeKind
from passsearch.llvm.values import Value

_NO_MEMORY = 0
_INLINE_THE_REST = "always-inline,function(sroa,simplifycfg)"
_SHARE = "function(early-cse,loop-mssa(loop-rotate,licm),early-cse)"


def share_math_calls(module: Module) -> None:
    """A module in which no such call would go or move is left as it is."""
    if _pure_functions(module) and _share(Module(module.bitcode(), module.target)):
        _share(module)


def _pure_functions(module: Module) -> list[Value]:
    """Those that branch. LLVM deals with the straight ones once they are inlined."""
    return [
        function
        for function in module.definitions
        if function.name.startswith("__nv_")
        and function.has_attribute("alwaysinline")
        and all(parameter.type.kind != TypeKind.POINTER for parameter in function.parameters)
        and len(function.blocks) > 1
    ]


def _share(module: Module) -> bool:
    names = [function.name for function in _pure_functions(module)]
    for function in _pure_functions(module):
        for name in ("alwaysinline", "convergent"):
            function.remove_attribute(name)
        for name in ("noinline", "nounwind", "willreturn"):
            function.add_attribute(name)
        function.add_attribute("memory", _NO_MEMORY)
    module.run(_INLINE_THE_REST)
    for call in (call for name in names for call in module.calls_to(name)):
        call.remove_attribute("convergent")

    def places() -> dict[Value, int]:
        return {call: call.block for name in names for call in module.calls_to(name)}

    before = places()
    module.run(_SHARE)
    has_changed = places() != before
    for function in filter(None, map(module.function, names)):
        function.remove_attribute("noinline")
        function.add_attribute("alwaysinline")
    return has_changed
