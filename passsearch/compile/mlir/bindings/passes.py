"""The allow-listed passes. Each leaves alone what it cannot change safely."""

from collections.abc import Callable, Iterable

from mlir import ir

from passsearch.compile.mlir.bindings import legality
from passsearch.compile.mlir.bindings.fusion import fuse_loops
from passsearch.compile.mlir.bindings.legality import LOOP
from passsearch.compile.mlir.bindings.operations import Operation, around, inside, run_passes, run_script
from passsearch.errors import DeclinedError
from passsearch.formats.options.mlir_passes import REORDERING, MlirPass

_ANY_LOOP = (LOOP, "scf.for")
_MARK = "passsearch.chosen"
_UPSTREAM = {
    "canonicalize": "canonicalize",
    "cse": "cse",
    "hoist": "loop-invariant-code-motion",
    "hoist-accesses": "func.func(affine-loop-invariant-code-motion)",
    "mem2reg": "mem2reg",
    "scalar-replace": "canonicalize,cse,func.func(affine-scalrep)",
    "sccp": "sccp",
    "sink": "control-flow-sink",
    "sroa": "sroa",
}
_FOR_EACH = """
%loops = transform.structured.match attributes {{{mark}}} in %root : (!transform.any_op) -> !transform.any_op
transform.foreach %loops : !transform.any_op {{
^bb0(%loop: !transform.any_op):
  transform.sequence %loop : !transform.any_op failures(suppress) {{
  ^bb0(%one: !transform.any_op):
    transform.loop.{action} %one {{factor = {factor}}} : !transform.any_op
  }}
}}"""


def run_pass(module: Operation, step: MlirPass) -> None:
    if step.name in REORDERING and not legality.may_reorder(module):
        return
    if step.name in _UPSTREAM:
        run_passes(module, _UPSTREAM[step.name])
    elif step.name == "fuse":
        run_passes(module, "canonicalize")
        fuse_loops(module)
    else:
        _WITH_FACTOR[step.name](module, step.factor)


def _transform(module: Operation, loops: Iterable[Operation], action: str, factor: int) -> None:
    """No loop may hold another of them."""
    for loop in list(loops):
        loop.attributes[_MARK] = ir.UnitAttr.get()
    run_script(module, _FOR_EACH.format(mark=_MARK, action=action, factor=factor))
    for loop in inside(module, *_ANY_LOOP):
        if _MARK in loop.attributes:
            del loop.attributes[_MARK]


def _unroll(module: Operation, factor: int) -> None:
    innermost = (loop for loop in inside(module, *_ANY_LOOP) if not any(inside(loop, *_ANY_LOOP)))
    _transform(module, innermost, "unroll", factor)


def _unroll_and_jam(module: Operation, factor: int) -> None:
    """The pass of that name only looks at a function's first operation, and checks no dependence."""
    nests = [loop for loop in legality.parallel_loops(module) if any(inside(loop, LOOP))]
    # Under a condition, an inner loop would be copied as part of it and also be jammed.
    plain = [loop for loop in nests if not any(any(inside(c, LOOP)) for c in inside(loop, "affine.if", "scf.if"))]
    outermost = (loop for loop in plain if not any(outer in plain for outer in around(loop, LOOP)))
    _transform(module, outermost, "unroll_and_jam", factor)


def _tile(module: Operation, size: int) -> None:
    if legality.may_tile(module):
        run_passes(module, f"func.func(affine-loop-tile{{tile-size={size}}})")


def _vectorize(module: Operation, width: int) -> None:
    run_passes(module, "canonicalize")
    if not legality.may_vectorize(module):
        return
    run_passes(module, f"func.func(affine-super-vectorize{{virtual-vector-size={width} test-fastest-varying=0}})")
    transfers = list(inside(module, "vector.transfer_read", "vector.transfer_write"))
    # A transfer is masked only at the memref's end, so a last, partial vector would run on past the loop's.
    if not all(legality.runs_whole_steps(loop) for transfer in transfers for loop in around(transfer, LOOP)):
        raise DeclinedError(f"vectors of {width} do not divide one of the loops")
    for transfer in transfers:
        transfer.attributes["in_bounds"] = ir.ArrayAttr.get([ir.BoolAttr.get(True)])


_WITH_FACTOR: dict[str, Callable[[Operation, int], None]] = {
    "tile": _tile,
    "unroll": _unroll,
    "unroll-and-jam": _unroll_and_jam,
    "vectorize": _vectorize,
}
