"""nvcc leaves it to the C++ runtime to construct, copy and destroy arrays of objects. This calls each element's own."""

from collections.abc import Sequence

from passsearch.llvm.builder import Builder
from passsearch.llvm.cloning import split_before
from passsearch.llvm.module import Module
from passsearch.llvm.values import Kind, Op, Value, terminator

_DESTROY = "__cxa_vec_dtor"
# By the number of arrays, after which come the count, an element's size and its function.
_HELPERS = {"__cxa_vec_ctor": 1, "__cxa_vec_cctor": 2, _DESTROY: 1}
# With no loop, the elements become registers at once, and the pointers in them can be traced.
_MOST_UNROLLED = 32


def expand_object_arrays(module: Module) -> None:
    for name, count in _HELPERS.items():
        for call in module.calls_to(name):
            length, size, function = call.arguments[count : count + 3]
            if function.kind == Kind.FUNCTION:
                _for_each(module, call, function, call.arguments[:count], length, size)
                call.erase()
            elif function.kind == Kind.NULL:
                call.erase()


def _for_each(
    module: Module, call: Value, function: Value, arrays: Sequence[Value], length: Value, size: Value
) -> None:
    def visit(builder: Builder, turn: Value) -> None:
        if call.called_name == _DESTROY:
            turn = builder.binary(Op.SUB, builder.binary(Op.SUB, length, 1), turn)
        builder.apply(function, [builder.advance(array, builder.binary(Op.MUL, turn, size)) for array in arrays])

    if length.integer is not None and length.integer <= _MOST_UNROLLED:
        for turn in range(length.integer):
            visit(Builder(module, call), Value.constant(length.type, turn))
        return
    terminator(before := split_before(module, call)).erase()
    builder = Builder.at_end(module, before)
    with builder.counting(Value.zero(length.type), length, 1) as counter:
        visit(builder, counter)
    builder.branch(call.block)
