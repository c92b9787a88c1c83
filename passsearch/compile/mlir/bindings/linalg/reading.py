"""Finds the functions that are linalg kernels, and describes their operations."""

from typing import Any

from mlir import ir

from passsearch.compile.mlir.bindings.legality import PURE, is_kind
from passsearch.compile.mlir.bindings.operations import Operation, body, inside, run_passes, text_attribute
from passsearch.compile.mlir.nests import Nest, Operand, Subscript
from passsearch.errors import CompileError

GENERIC = "linalg.generic"
_ALLOWED = (*PURE, GENERIC, "linalg.index", "linalg.yield", "func.return")


def linalg_functions(module: Operation) -> dict[str, Operation]:
    """Afterwards their named operations are generic ones."""
    functions = [view.operation for view in body(module).operations if view.operation.name == "func.func"]
    chosen = [function for function in functions if any(part.name.startswith("linalg.") for part in inside(function))]
    if chosen:
        run_passes(module, "func.func(linalg-generalize-named-ops)")
    return {text_attribute(function, "sym_name"): function for function in chosen}


def nests_of(function: Operation) -> list[Nest]:
    name = text_attribute(function, "sym_name")
    for part in inside(function):
        if not part.name.startswith(_ALLOWED) or any(isinstance(r.type, ir.ShapedType) for r in part.results):
            raise CompileError(
                f"{name} has a {part.name}. A linalg kernel holds only structured operations on its parameters, "
                "and arithmetic on scalars."
            )
    if ir.TypeAttr(function.attributes["function_type"]).value.results:
        raise CompileError(f"{name} returns a value, which a kernel cannot")
    return [_nest(name, operation) for operation in inside(function, GENERIC)]


def _nest(name: str, operation: Operation) -> Nest:
    kinds = [str(kind) for kind in operation.attributes["iterator_types"]]
    maps = [ir.AffineMapAttr(entry).value for entry in operation.attributes["indexing_maps"]]
    operands, turns = [], dict[int | None, int]()
    for position, (value, indexing) in enumerate(zip(operation.operands, maps, strict=True)):
        if isinstance(value.type, ir.MemRefType):
            subscripts = tuple(_subscript(name, result) for result in indexing.results)
            parameter, is_written = ir.BlockArgument(value).arg_number, position >= len(operation.opview.inputs)
            operands.append(Operand(position, parameter, subscripts, element_bytes(value.type), is_written))
            turns.update(zip(operands[-1].loops, value.type.shape, strict=True))
    if not all(turns.get(loop) for loop in range(len(kinds))):
        raise CompileError(f"an operation of {name} has a loop with no turns")
    reductions = tuple(loop for loop, kind in enumerate(kinds) if "reduction" in kind)
    return Nest(tuple(turns[loop] for loop in range(len(kinds))), reductions, tuple(operands))


def element_bytes(memref: Any) -> int:
    element = memref.element_type
    return -(-int(element.width) // 8) if isinstance(element, ir.IntegerType | ir.FloatType) else 8


def _subscript(name: str, expression: Any) -> Subscript:
    """MLIR's tiling takes every subscript to start at 0 and to grow evenly, and does not check all of that."""
    if is_kind(ir.AffineDimExpr, expression):
        return ((ir.AffineDimExpr(expression).position, 1),)
    if is_kind(ir.AffineConstantExpr, expression) and not ir.AffineConstantExpr(expression).value:
        return ()
    if is_kind(ir.AffineAddExpr, expression):
        total = ir.AffineAddExpr(expression)
        return _subscript(name, total.lhs) + _subscript(name, total.rhs)
    if is_kind(ir.AffineMulExpr, expression):
        product = ir.AffineMulExpr(expression)
        if is_kind(ir.AffineConstantExpr, product.rhs) and (scale := ir.AffineConstantExpr(product.rhs).value) > 0:
            return tuple((loop, factor * scale) for loop, factor in _subscript(name, product.lhs))
    raise CompileError(f"a subscript of {name} has {expression}. It must be a sum of dimensions with positive factors.")
