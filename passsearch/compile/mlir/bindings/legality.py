"""When a pass keeps a kernel's results. MLIR's loop passes leave much of this to their caller."""

from typing import Any

from mlir import ir

from passsearch.compile.mlir.bindings.operations import Operation, around, body, inside, run_passes

LOOP = "affine.for"
# Each with the operand that is its memref.
ACCESSES = {"affine.load": 0, "affine.store": 1}
PURE = ("arith.", "math.", "index.")
_UNDERSTOOD = frozenset({
    LOOP, *ACCESSES, "affine.apply", "affine.if", "affine.min", "affine.max", "affine.yield", "scf.if", "scf.yield",
    "memref.alloca", "func.func", "func.return", "gpu.thread_id", "gpu.block_id", "gpu.block_dim", "gpu.grid_dim",
    "gpu.global_id", "memref.load",
})  # fmt: skip


def may_reorder(module: Operation) -> bool:
    """Whether threads keep to themselves, and dependence analysis sees every access that matters."""
    operations = list(inside(module))
    written = [operation.operands[1] for operation in operations if operation.name == "affine.store"]
    for operation in operations:
        if operation.name not in _UNDERSTOOD and not operation.name.startswith(PURE):
            return False
        # Any other source of a memref could give a second name to the same memory.
        if operation.name != "memref.alloca" and any(isinstance(r.type, ir.MemRefType) for r in operation.results):
            return False
        if operation.name == "memref.load" and operation.operands[0] in written:
            return False
    return True


def parallel_loops(module: Operation) -> list[Operation]:
    """Those whose turns are independent. A reduction is not, since its order decides its rounding."""
    copy = ir.Module.parse(module.get_asm())
    run_passes(copy.operation, "func.func(affine-parallelize)")
    verdicts = [loop.name != LOOP for loop in inside(copy.operation, LOOP, "affine.parallel")]
    return [loop for loop, is_parallel in zip(inside(module, LOOP), verdicts, strict=True) if is_parallel]


def may_tile(module: Operation) -> bool:
    """Of each outermost perfect nest, only the innermost loop may carry a dependence."""
    parallel = parallel_loops(module)
    for loop in [loop for loop in inside(module, LOOP) if not any(around(loop, LOOP))]:
        while not len(loop.results):
            first, *rest = (view.operation for view in body(loop).operations)
            if first.name != LOOP or len(rest) > 1:
                break
            if loop not in parallel:
                return False
            loop = first
        else:
            return False
    return True


def may_vectorize(module: Operation) -> bool:
    """The vectoriser takes a loop's index in a last subscript to step by one element, and does not check that."""
    loops = list(inside(module, LOOP))
    counters = [body(loop).arguments[0] for loop in loops]
    if any(ir.IntegerAttr(loop.attributes["step"]).value != 1 for loop in loops):
        return False
    if any(inside(module, "affine.apply", "affine.if", "scf.if")):
        return False
    for access in inside(module, *ACCESSES):
        subscripts = ir.AffineMapAttr(access.attributes["map"]).value
        indices = list(access.operands)[ACCESSES[access.name] + 1 :]
        for position, index in enumerate(indices[: subscripts.n_dims]):
            last = list(subscripts.results)[-1:]
            if index in counters and any(_coefficient(result, position) not in (0, 1) for result in last):
                return False
    return True


def counter_positions(access: Operation, loop: Operation) -> set[int]:
    """Which of an access's subscripts are just the loop's counter."""
    indices = list(access.operands)[ACCESSES[access.name] + 1 :]
    return {
        position
        for position, result in enumerate(ir.AffineMapAttr(access.attributes["map"]).value.results)
        if is_kind(ir.AffineDimExpr, result) and indices[ir.AffineDimExpr(result).position] == body(loop).arguments[0]
    }


def _coefficient(expression: Any, position: int) -> int | None:
    """Of one dimension. None where the expression is not linear in it."""
    if is_kind(ir.AffineDimExpr, expression):
        return int(ir.AffineDimExpr(expression).position == position)
    if not is_kind(ir.AffineBinaryExpr, expression):
        return 0
    binary = ir.AffineBinaryExpr(expression)
    left, right = _coefficient(binary.lhs, position), _coefficient(binary.rhs, position)
    if left is not None and right is not None and (left == right == 0 or is_kind(ir.AffineAddExpr, expression)):
        return left + right
    return None


def is_kind(kind: Any, expression: Any) -> bool:
    try:
        kind(expression)
    except ValueError:
        return False
    return True


def runs_whole_steps(loop: Operation) -> bool:
    """Whether its bounds are constants that its step divides."""
    bounds = [ir.AffineMapAttr(loop.attributes[name]).value for name in ("lowerBoundMap", "upperBoundMap")]
    if any(len(bound.results) != 1 or not is_kind(ir.AffineConstantExpr, bound.results[0]) for bound in bounds):
        return False
    first, end = (ir.AffineConstantExpr(bound.results[0]).value for bound in bounds)
    return bool((end - first) % ir.IntegerAttr(loop.attributes["step"]).value == 0)
