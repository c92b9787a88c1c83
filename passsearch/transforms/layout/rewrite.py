"""Sends every access to a shared array through the recipe's map."""

import math
from collections.abc import Sequence

from passsearch.analysis.arguments import Offset, gep_offset
from passsearch.analysis.shared_arrays import CASTS, SharedAccess, SharedArray, shared_arrays
from passsearch.errors import DeclinedError
from passsearch.formats.guard import MAX_SHARED_BYTES
from passsearch.formats.options.shared_layout import WIDEST_ACCESS, SharedLayout
from passsearch.llvm.builder import Builder
from passsearch.llvm.c_api import llvm, set_options
from passsearch.llvm.module import Module
from passsearch.llvm.types import Type
from passsearch.llvm.values import Op, Value, terminator

_BITS = 32
_UNROLL_THRESHOLD = 600
# Without instcombine, which could merge the pointers of two arrays.
_UNROLL = "function(loop-mssa(loop-rotate,licm),early-cse,loop(indvars,loop-unroll-full),sroa,instsimplify,simplifycfg)"


def unroll_short_loops(module: Module) -> None:
    """As nvcc does. With a map's arithmetic in them they would look too large, though most of it then folds away."""
    set_options([f"-unroll-threshold={_UNROLL_THRESHOLD}"])
    module.run(_UNROLL)


def apply_layouts(module: Module, layouts: Sequence[SharedLayout]) -> None:
    unroll_short_loops(module)
    arrays = shared_arrays(module)
    sizes = [_checked_bytes(layout, arrays) for layout in layouts]
    growth = sum(sizes) - sum(layout.old_bytes for layout in layouts)
    if growth + sum(module.size_of(array.variable.value_type) for array in arrays) > MAX_SHARED_BYTES:
        raise DeclinedError(f"the layouts need over {MAX_SHARED_BYTES} bytes of static shared memory")
    for layout, size in zip(layouts, sizes, strict=True):
        _Rewriter(module, arrays[layout.array], layout, size).rewrite()


def _checked_bytes(layout: SharedLayout, arrays: Sequence[SharedArray]) -> int:
    array = arrays[layout.array] if layout.array < len(arrays) else None
    if not array or (array.name, array.shape, array.element) != (layout.name, layout.shape, layout.element):
        raise DeclinedError(f"the kernel has no shared array {layout.name} of the layout's shape")
    if array.obstacle:
        raise DeclinedError(f"{array.name} must keep its layout: {array.obstacle}")
    if any(not a.is_divisible and a.width > min(a.alignment, layout.granule) for a in array.accesses):
        raise DeclinedError(f"the layout would tear an atomic or volatile access to {array.name}")
    try:
        return layout.checked_bytes()
    except ValueError as error:
        raise DeclinedError(str(error)) from error


class _Rewriter:
    """The old pointers stay, for comparisons. Each gets an integer twin: its offset in the old layout."""

    def __init__(self, module: Module, array: SharedArray, layout: SharedLayout, size: int) -> None:
        self._module, self._array, self._layout = module, array, layout
        self._base = module.add_shared("", Type.byte_array(size), max(WIDEST_ACCESS, array.variable.alignment))
        self._merged: dict[Value, Value] = {}

    def rewrite(self) -> None:
        for access in self._array.accesses:
            offset, instruction = self._offset(access.pointer), access.instruction
            alignment = min(access.alignment, self._layout.granule)
            if instruction.op == Op.CALL or access.width > alignment:
                self._split(access, offset, math.gcd(alignment, access.width))
            else:
                instruction.set_operand(access.operand, self._address(instruction, offset))
                llvm().SetAlignment(instruction.ref, alignment)
        name = self._array.variable.name
        self._array.variable.delete(self._base)
        self._base.rename(name)

    def _split(self, access: SharedAccess, offset: Offset, width: int) -> None:
        """The access goes to a local copy, which moves in pieces. LLVM then keeps that copy in registers."""
        module, instruction = self._module, access.instruction
        function = Value(llvm().GetBasicBlockParent(instruction.block))
        entry = Builder(module, function.instructions[0])
        local = entry.allocate(access.width, access.alignment)
        position = Value(llvm().GetNextInstruction(instruction.ref)) if access.writes else instruction
        builder, piece = Builder(module, position), Type.integer(8 * width)
        for start in range(0, access.width, width):
            shared = self._address(position, offset._replace(constant=offset.constant + start))
            private = builder.advance(local, Value.constant(Type.integer(_BITS), start))
            source, destination = (private, shared) if access.writes else (shared, private)
            builder.store(builder.load(piece, source, width), destination, width)
        if instruction.op == Op.CALL and access.pointer.type != local.type:
            raise DeclinedError(f"{self._array.name} is copied in a way that is not known")
        instruction.set_operand(access.operand, local)

    def _offset(self, pointer: Value) -> Offset:
        if pointer.op in CASTS:
            return self._offset(pointer.operand(0))
        if pointer.op == Op.GEP:
            before, step = self._offset(pointer.operand(0)), gep_offset(self._module, pointer)
            return Offset(before.constant + step.constant, before.terms + step.terms)
        if pointer.op in (Op.PHI, Op.SELECT):
            return Offset(0, ((self._merged.get(pointer) or self._merge(pointer), 1),))
        return Offset(0, ())

    def _merge(self, pointer: Value) -> Value:
        here = _Arithmetic(self._module, pointer)
        if pointer.op == Op.SELECT:
            condition, *sides = pointer.operands
            self._merged[pointer] = here.select(condition, *(here.total(self._offset(side)) for side in sides))
            return self._merged[pointer]
        twin = self._merged[pointer] = here.phi(Type.integer(_BITS))
        # A switch can give a block twice, and both must then have one value.
        incoming: dict[int, Value] = {}
        for source, block in pointer.incoming:
            if block not in incoming:
                end = terminator(block)
                incoming[block] = _Arithmetic(self._module, end).total(self._offset(source))
            twin.add_incoming(incoming[block], block)
        return twin

    def _address(self, before: Value, offset: Offset) -> Value:
        layout, unit, here = self._layout, self._layout.unit, _Arithmetic(self._module, before)
        if turn := layout.permutation:
            cell = turn.run * unit
            cells, rest = here.divide(offset, cell)
            lines, column = here.divide(cells, turn.columns)
            matrix, row = (Offset(0, ()), lines)
            if turn.rows * turn.columns * turn.run < layout.count:
                matrix, row = here.divide(lines, turn.rows)
            offset = _sum((matrix, turn.rows * turn.columns * cell), (column, turn.rows * cell), (row, cell), (rest, 1))
        if layout.padding:
            rows, rest = here.divide(offset, layout.padding.row * unit)
            offset = _sum((rows, (layout.padding.row + layout.padding.gap) * unit), (rest, 1))
        if swizzle := layout.swizzle:
            # With the unmoved bits added last, LLVM still sees which accesses are neighbours.
            whole, low = here.total(offset), (unit << swizzle.base) - 1
            high = here.by(Op.AND, whole, ~low)
            flips = here.by(Op.AND, here.by(Op.LSHR, high, swizzle.shift), swizzle.mask * unit)
            start = here.advance(self._base, here.binary(Op.XOR, high, flips))
            return here.advance(start, here.by(Op.AND, whole, low))
        return here.advance(self._base, here.total(offset))


def _sum(*parts: tuple[Offset, int]) -> Offset:
    terms = tuple((value, scale * factor) for offset, factor in parts for value, scale in offset.terms)
    return Offset(sum(offset.constant * factor for offset, factor in parts), terms)


class _Arithmetic(Builder):
    def by(self, op: int, value: Value, constant: int) -> Value:
        return self.binary(op, value, Value.constant(value.type, constant))

    def total(self, offset: Offset) -> Value:
        integer = Type.integer(_BITS)
        total = Value.constant(integer, 0)
        for value, scale in offset.terms:
            total = self.binary(Op.ADD, total, self.by(Op.MUL, self.resize(value, integer), scale))
        return self.by(Op.ADD, total, offset.constant)

    def divide(self, offset: Offset, divisor: int) -> tuple[Offset, Offset]:
        """The quotient, rounded down, and the remainder.

        Terms that the divisor divides stay out of the division. What is left is usually an index within a row,
        and LLVM drops the division once it knows that index's range.
        """
        whole = tuple((value, scale // divisor) for value, scale in offset.terms if scale % divisor == 0)
        others = tuple(term for term in offset.terms if term[1] % divisor)
        if not others:
            return Offset(offset.constant // divisor, whole), Offset(offset.constant % divisor, ())
        # Rounded towards zero, so that the -1 of `row[x - 1]` stays with its index.
        rows = int(offset.constant / divisor)
        common = math.gcd(divisor, offset.constant, *(scale for _, scale in others))
        rest = Offset(offset.constant - rows * divisor, others)
        scaled = self.total(Offset(rest.constant // common, tuple((v, scale // common) for v, scale in others)))
        carry = self._floor_divide(scaled, divisor // common)
        return Offset(rows, (*whole, (carry, 1))), Offset(rest.constant, (*others, (carry, -divisor)))

    def _floor_divide(self, value: Value, divisor: int) -> Value:
        if divisor.bit_count() == 1:
            return self.by(Op.ASHR, value, divisor.bit_length() - 1)
        bias = self.by(Op.AND, self.by(Op.ASHR, value, _BITS - 1), divisor - 1)
        return self.by(Op.SDIV, self.binary(Op.SUB, value, bias), divisor)
