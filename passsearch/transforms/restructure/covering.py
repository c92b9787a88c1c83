"""Lets blocks of another size run a kernel's threads, each of which still sees its original indices."""

import math
from collections.abc import Mapping

from passsearch.analysis.arguments import gep_offset
from passsearch.analysis.effects import STAND_IN
from passsearch.analysis.ranges import REGISTER
from passsearch.errors import DeclinedError
from passsearch.formats.document import Dim3
from passsearch.formats.guard import MAX_SHARED_BYTES, SMALL_LIMIT
from passsearch.formats.named import AXES
from passsearch.llvm.builder import Builder, new_block
from passsearch.llvm.cloning import prepend_block
from passsearch.llvm.types import Type
from passsearch.llvm.values import Kind, Op, Predicate, Value
from passsearch.transforms.restructure.restructuring import INDEX_BITS, Company, integer, register
from passsearch.transforms.transform import Rewriting

# A thread's index in a tile, which may be larger than any block.
PLACE = f"{STAND_IN}place."
# Dynamic shared memory tells a variant how far its last blocks reach beyond the launch.
_MOST_REMAINDERS = 2048
ROOM_FOR_ARRAYS = MAX_SHARED_BYTES - _MOST_REMAINDERS


def remainders(block: Dim3, tile: Dim3) -> list[int]:
    """Along each axis, in how many ways a launch can end within a tile."""
    return [new // math.gcd(old, new) for old, new in zip(block, tile, strict=True)]


def tile_obstacle(company: Company, block: Dim3, tile: Dim3) -> str:
    if tile != block and company.has_warp_operations:
        return "a kernel with warp operations keeps its blocks"
    if company and any(new % old for old, new in zip(block, tile, strict=True)):
        return "the threads of a block share memory or barriers, and must stay together"
    return "its tile has too little in common with the block" * (math.prod(remainders(block, tile)) > _MOST_REMAINDERS)


def cover(work: Rewriting, company: Company, tile: Dim3, axes: str) -> None:
    """Afterwards the kernel is for blocks of `tile`, and calls PLACE for a thread's index along these axes."""
    module, block = work.module, work.block
    assert block
    if obstacle := tile_obstacle(company, block, tile):
        raise DeclinedError(obstacle)
    names = (f"{name}.{axis}" for axis in axes for name in ("tid", "ctaid", "nctaid"))
    reads = {name: module.calls_to(f"{REGISTER}{name}") for name in names}
    builder, body = prepend_block(module, work.kernel)
    insides, blocks, digit = [], [], 1
    for index, (axis, old, new, radix) in enumerate(zip(AXES, block, tile, remainders(block, tile), strict=True)):
        if axis not in axes:
            continue
        if not (reads[f"tid.{axis}"] or reads[f"ctaid.{axis}"]):
            raise DeclinedError(f"it never reads its index along {axis}, so those threads race with one another")
        values = {"tid": (place := _place(builder, axis, new))}
        if new != old:
            total = work.grid and work.grid[index] * old
            own = register(builder, f"ctaid.{axis}", -(-total // new) if total else SMALL_LIMIT // new)
            thread = builder.index((own, new), (place, 1))
            for value in _global_indices(reads[f"tid.{axis}"], axis, old):
                value.replace_with(builder.resize(thread, value.type))
            end = integer(total) if total else _launched_threads(builder, axis, new, digit, radix)
            insides += [builder.compare(Predicate.ULT, thread, end)] * (radix > 1)
            blocks.append((within := builder.binary(Op.UDIV, place, old), new // old))
            number = builder.binary(Op.UDIV, thread, old) if new % old else builder.index((own, radix), (within, 1))
            values = {
                "tid": builder.binary(Op.UREM, thread if new % old else place, old),
                "ctaid": number,
                "nctaid": builder.binary(Op.UDIV, end, old),
            }
            digit *= radix
        for name, value in values.items():
            for call in reads[f"{name}.{axis}"]:
                call.erase(value)
    if blocks and company.has_shared_memory:
        _give_each_its_arrays(builder, work.kernel, blocks)
    builder.branch_if(builder.all_of(insides), body, beyond := new_block(body))
    Builder.at_end(module, beyond).leave()


def _place(builder: Builder, axis: str, extent: int) -> Value:
    call = builder.call(f"{PLACE}{axis}", Type.integer(INDEX_BITS), [])
    for name in ("nounwind", "willreturn", "speculatable", "memory"):
        call.callee.add_attribute(name)
    call.set_range(extent)
    return call


def _launched_threads(builder: Builder, axis: str, tile: int, digit: int, radix: int) -> Value:
    """As `Cover` has written it down."""
    covered = builder.index((register(builder, f"nctaid.{axis}"), tile))
    digits = builder.binary(Op.UDIV, register(builder, "dynamic_smem_size"), digit)
    return builder.binary(Op.SUB, covered, builder.index((builder.binary(Op.UREM, digits, radix), tile // radix)))


def _global_indices(threads: list[Value], axis: str, extent: int) -> list[Value]:
    """Each `blockIdx * blockDim + threadIdx`. LLVM would not always see that it is the number that was divided."""

    def narrow(value: Value) -> Value:
        return narrow(value.operand(0)) if value.op in (Op.ZEXT, Op.SEXT) else value

    def is_first_thread(value: Value) -> bool:
        if (product := narrow(value)).op not in (Op.MUL, Op.SHL):
            return False
        block, factor = sorted(map(narrow, product.operands), key=lambda operand: operand.integer is not None)
        is_scaled = factor.integer == (extent if product.op == Op.MUL else math.log2(extent))
        is_in_order = product.op == Op.MUL or product.operand(1) == factor
        return is_scaled and is_in_order and block.called_name == f"{REGISTER}ctaid.{axis}"

    widened = [user for call in threads for user in call.users if user.op in (Op.ZEXT, Op.SEXT)]
    sums = (user for value in (*threads, *widened) for user in value.users if user.op == Op.ADD)
    return [total for total in sums if any(map(is_first_thread, total.operands))]


def _give_each_its_arrays(builder: Builder, kernel: Value, blocks: list[tuple[Value, int]]) -> None:
    """`blocks` has, for each axis, which of so many blocks in the tile a thread belongs to."""
    module, terms, count = builder.module, [], 1
    for index, extent in blocks:
        terms.append((index, count))
        count *= extent
    if module.dynamic_shared_variables:
        raise DeclinedError("blocks with dynamic shared memory cannot be joined")
    if count * module.shared_bytes > ROOM_FOR_ARRAYS:
        raise DeclinedError(f"the shared arrays of {count} blocks do not fit into one")
    own, moved = builder.index(*terms), {}
    for variable in module.shared_variables:
        alignment = max(variable.alignment, 16)
        size = -(-module.size_of(variable.value_type) // alignment) * alignment
        copies = module.add_shared("joined", Type.byte_array(count * size), alignment)
        moved[variable] = builder.advance(copies, builder.index((own, size)))
    inside = set(kernel.blocks)
    for instruction in module.instructions:
        for place, operand in enumerate(instruction.operands):
            if new := _rebased(builder, operand, moved):
                if instruction.block not in inside:
                    raise DeclinedError("a function that is not inlined names a shared array")
                instruction.set_operand(place, new)


def _rebased(builder: Builder, value: Value, moved: Mapping[Value, Value]) -> Value | None:
    """A constant expression in an array's address must become instructions."""
    if value.kind != Kind.EXPRESSION:
        return moved.get(value)
    first, *others = (_rebased(builder, operand, moved) for operand in value.operands)
    if any(others) or (first and value.op not in (Op.GEP, Op.ADDRSPACECAST, Op.PTRTOINT)):
        raise DeclinedError("it computes with the address of a shared array")
    if first and value.op == Op.GEP:
        return builder.offset(first, integer(gep_offset(builder.module, value).constant, 64))
    return first and builder.cast(Op(value.op), first, value.type)
