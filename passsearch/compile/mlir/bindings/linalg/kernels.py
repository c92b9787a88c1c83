"""Makes a gpu.func of a linalg function: with a thread for each point, or as a tiling says."""

import functools
import math
from collections.abc import Sequence

from mlir import ir
from mlir.dialects import arith, memref

from passsearch.compile.mlir.bindings.linalg import edges, script
from passsearch.compile.mlir.bindings.linalg.indices import is_below, only_if, points, register, take_turn
from passsearch.compile.mlir.bindings.linalg.reading import GENERIC, element_bytes, nests_of
from passsearch.compile.mlir.bindings.linalg.schedule import SLOT, Schedule
from passsearch.compile.mlir.bindings.operations import Operation, body, inside, run_passes, text_attribute
from passsearch.compile.mlir.nests import shared_extents
from passsearch.errors import DeclinedError
from passsearch.formats.guard import MAX_SHARED_BYTES
from passsearch.formats.named import AXES
from passsearch.formats.options.tiling import Axes, Tiling

_TO_ACCESSES = "func.func(convert-linalg-to-loops,canonicalize,fold-memref-alias-ops,lower-affine,canonicalize,cse)"
_WIDEST_ACCESS = 16


def kernel_of(function: Operation, tiling: Tiling | None) -> Operation:
    """The function must be alone in its module."""
    name, nests = text_attribute(function, "sym_name"), nests_of(function)
    extents, operations = shared_extents(name, nests), list(inside(function, GENERIC))
    if tiling and tiling.extents != extents:
        raise DeclinedError(f"its extents are {'x'.join(map(str, extents))}")
    if tiling:
        Schedule(function, tiling).apply(operations, nests)
        if tiling.vectors:
            script.vectorize(function)
    else:
        _give_each_point_a_thread(function, operations, [nest.parallel for nest in nests], extents)
    run_passes(function.parent, _TO_ACCESSES)
    edges.keep_inside(function)
    return _as_gpu_function(function, name)


def _give_each_point_a_thread(
    function: Operation, operations: Sequence[Operation], parallel: Sequence[list[int]], extents: Sequence[int]
) -> None:
    first, *_, end = (view.operation for view in body(function).operations)
    axes = Axes.of(extents)
    with ir.InsertionPoint(first):
        numbers = [register("global_id", name, None if axis else 1) for name, axis in zip(AXES, axes, strict=True)]
        is_inside = functools.reduce(arith.andi, map(is_below, numbers, axes.sizes(extents)))
        own = points(numbers, extents)
    written = [view.operation for view in body(function).operations]
    only_if(is_inside, written[written.index(first) : written.index(end)])
    for operation, dimensions in zip(operations, parallel, strict=True):
        loops = script.tile(operation, dict.fromkeys(dimensions[: len(extents)], 1))[1]
        for dimension, coordinate in zip(dimensions, own, strict=False):
            take_turn(loops[dimension], coordinate)


def _as_gpu_function(function: Operation, name: str) -> Operation:
    buffers = _shared_buffers(function)
    types = [_roomy_type(tiles) for tiles in buffers]
    if (size := sum(math.prod(of.shape) * element_bytes(of) for of in types)) > MAX_SHARED_BYTES:
        raise DeclinedError(f"its tiles need {size} bytes of shared memory, and a block has {MAX_SHARED_BYTES}")
    parameters = ", ".join(f"%p{index}: {value.type}" for index, value in enumerate(body(function).arguments))
    shared = ", ".join(f"%s{index}: {of} {{llvm.align = {_WIDEST_ACCESS}}}" for index, of in enumerate(types))
    text = f"gpu.module @linalg {{ gpu.func @kernel({parameters}) workgroup({shared}) kernel {{ gpu.return }} }}"
    parsed = ir.Module.parse(text)
    holder = body(parsed.operation).operations[0].operation.clone(ip=ir.InsertionPoint(function)).operation
    (kernel,) = inside(holder, "gpu.func")
    kernel.attributes["sym_name"] = ir.StringAttr.get(name)
    arguments, (end,) = list(body(kernel).arguments), body(kernel).operations
    for old, new in zip(body(function).arguments, arguments, strict=False):
        old.replace_all_uses_with(new)
    for tiles, buffer in zip(buffers, arguments[len(body(function).arguments) :], strict=True):
        for allocation in tiles:
            _replace(allocation, buffer)
    for local in list(inside(function, "memref.alloca")):
        # In the GPU's private address space, LLVM would not keep it in registers.
        with ir.InsertionPoint(local):
            _replace(
                local, memref.alloca(ir.MemRefType.get(local.result.type.shape, local.result.type.element_type), [], [])
            )
    for view in list(body(function).operations)[:-1]:
        view.operation.move_before(end)
    return kernel


def _replace(allocation: Operation, buffer: ir.Value) -> None:
    edges.redirect(allocation.result, buffer)
    allocation.erase()


def _shared_buffers(function: Operation) -> list[list[Operation]]:
    """The tiles that take turns in one buffer. A barrier stands before each is filled."""
    buffers: dict[tuple[str, int, str], list[Operation]] = {}
    for allocation in inside(function, "memref.alloc"):
        of = allocation.result.type
        buffers.setdefault((str(allocation.attributes[SLOT]), of.rank, str(of.element_type)), []).append(allocation)
    return list(buffers.values())


def _roomy_type(tiles: Sequence[Operation]) -> ir.MemRefType:
    """Rows are an odd number of the widest accesses long, so that those of neighbouring threads meet other banks."""
    of = tiles[0].result.type
    *rows, length = (max(sizes) for sizes in zip(*(tile.result.type.shape for tile in tiles), strict=True))
    unit = max(1, _WIDEST_ACCESS // element_bytes(of))
    length = (-(-length // unit) | 1) * unit if length > unit else length
    return ir.MemRefType.get([*rows, length], of.element_type, memory_space=of.memory_space)
