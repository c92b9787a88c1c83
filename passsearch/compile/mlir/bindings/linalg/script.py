"""The transform dialect's operations, applied to one linalg operation at a time. Only numbers enter a script."""

from collections.abc import Mapping, Sequence

from mlir import ir

from passsearch.compile.mlir.bindings.operations import Operation, around, inside, run_script

_ANY = "!transform.any_op"
_MARK = "passsearch.chosen"
_UNIT_LOOPS = "linalg.fold_unit_extent_dims_via_slices"
_TO_ROWS = (
    "vector.transfer_permutation_patterns",
    "vector.transfer_to_scf max_transfer_rank = 1 full_unroll = true",
    "vector.lower_transfer max_transfer_rank = 1",
)
_OF_REGISTERS = ("vector.lower_transpose", "vector.lower_shape_cast", "vector.lower_broadcast")


def _apply(operation: Operation, statement: str) -> list[Operation]:
    """`%it` names the operation. Returns those that have taken its place."""
    function = next(around(operation, "func.func"))
    operation.attributes[_MARK] = ir.UnitAttr.get()
    match = f"%it = transform.structured.match attributes {{{_MARK}}} in %root : ({_ANY}) -> {_ANY}"
    run_script(function, f"{match}\n{statement}")
    heirs = [heir for heir in inside(function) if _MARK in heir.attributes]
    for heir in heirs:
        del heir.attributes[_MARK]
    return heirs


def tile(operation: Operation, sizes: Mapping[int, int]) -> tuple[Operation, dict[int, Operation]]:
    """Returns the tile's operation, and the loop over the tiles of each dimension."""
    listed = [sizes.get(dimension, 0) for dimension in range(max(sizes) + 1)]
    count = len(sizes) + 1
    types = ", ".join([_ANY] * count)
    (tiled,) = _apply(
        operation, f"%all:{count} = transform.structured.tile_using_for %it tile_sizes {listed} : ({_ANY}) -> ({types})"
    )
    return tiled, dict(zip(sorted(sizes, reverse=True), around(tiled, "scf.for"), strict=False))


def split(operation: Operation, dimension: int, after: int) -> list[Operation]:
    return _apply(operation, f"transform.structured.split %it after {after} {{dimension = {dimension}}} : {_ANY}")


def promote(operation: Operation, positions: Sequence[int], space: str) -> list[Operation]:
    """The operands get buffers in that memory space. Returns the copies to and from them, in their order."""
    options = f"operands_to_promote = {list(positions)}, mapping = [#gpu.memory_space<{space}>]"
    _apply(operation, f"transform.structured.promote %it {{{options}}} : ({_ANY}) -> {_ANY}")
    buffers = []
    for position in positions:
        # A tile fills its buffer, but is given as a view of unknown size.
        view = operation.operands[position]
        buffers.append(view.owner.operands[0])
        view.replace_all_uses_with(buffers[-1])
    copies = inside(operation.parent, "memref.copy")
    return [copy for copy in copies if any(operand in buffers for operand in copy.operands)]


def hoist_views(loop: Operation) -> None:
    _apply(loop, f"transform.apply_licm to %it : {_ANY}")


def _rewrite(function: Operation, *patterns: str) -> None:
    listed = "\n".join(f"transform.apply_patterns.{pattern}" for pattern in (*patterns, "canonicalization"))
    run_script(function, f"transform.apply_patterns to %root {{\n{listed}\n}} : {_ANY}")


def vectorize(function: Operation) -> None:
    """Every reduction must have one turn: MLIR's vectors would reorder more. What MLIR declines stays as it is."""
    _rewrite(function, _UNIT_LOOPS)
    run_script(
        function,
        f"""%all = transform.structured.match ops{{["linalg.generic"]}} in %root : ({_ANY}) -> {_ANY}
        transform.foreach %all : {_ANY} {{
        ^bb0(%each: {_ANY}):
          transform.sequence %each : {_ANY} failures(suppress) {{
          ^bb0(%it: {_ANY}):
            transform.structured.vectorize %it : {_ANY}
          }}
        }}""",
    )
    _rewrite(function, *_TO_ROWS)
    _rewrite(function, *_OF_REGISTERS)
