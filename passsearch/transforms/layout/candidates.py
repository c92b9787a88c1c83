"""The swizzles, paddings and permutations that keep vectors of a given width whole."""

import itertools
import math
from collections.abc import Iterator

from passsearch.formats.options.shared_layout import Padding, Permutation, SharedLayout, Swizzle

# The bytes of one turn through the banks.
_LINE = 128


def candidates(plain: SharedLayout, vector: int) -> Iterator[SharedLayout]:
    """`vector` is in bytes, and a multiple of the layout's unit."""
    run, line = vector // plain.unit, _LINE // plain.unit
    strides = _strides(plain)
    powers = [line << power for power in range(4)]
    for row in dict.fromkeys((*strides, *powers)):
        yield from _paddings(plain, row, run)
    yield from _swizzles(plain, run)
    for turn in _permutations(plain, run):
        turned = plain.replace(permutation=turn)
        yield turned
        yield from itertools.islice(_paddings(turned, turn.rows * turn.run, run), 2)


def index_operations(layout: SharedLayout) -> int:
    """About how many integer instructions the map adds to an access. Along declared rows it only changes constants."""

    def split(stride: int) -> int:
        return 0 if stride in _strides(layout) else 2 if stride.bit_count() == 1 else 5

    turn, padding = layout.permutation, layout.padding
    if turn:
        return split(turn.columns * turn.run) + (split(turn.run) if turn.run > 1 else 0) + 1
    return split(padding.row) if padding else 2 * bool(layout.swizzle)


def _strides(plain: SharedLayout) -> list[int]:
    """Of the declared dimensions, in units."""
    sizes = (math.prod(plain.shape[axis:]) * plain.element for axis in range(len(plain.shape), 0, -1))
    return [size // plain.unit for size in sizes if size > plain.unit and size % plain.unit == 0]


def _paddings(layout: SharedLayout, row: int, run: int) -> Iterator[SharedLayout]:
    if row % run == 0 and row < layout.count:
        for gap in (run * factor for factor in (1, 2, 3, 4, 8, 16)):
            if gap <= row and gap * layout.unit < _LINE:
                yield layout.replace(padding=Padding(row=row, gap=gap))


def _swizzles(plain: SharedLayout, run: int) -> Iterator[SharedLayout]:
    """Only the bits that choose a bank are worth flipping."""
    bank_bits, index_bits = (_LINE // plain.unit).bit_length() - 1, (plain.count - 1).bit_length()
    for base in range(run.bit_length() - 1, bank_bits):
        for bits in range(1, bank_bits - base + 1):
            for shift in range(bits, index_bits - base - bits + 1):
                if base + shift + bits > bank_bits:
                    yield plain.replace(swizzle=Swizzle(bits=bits, base=base, shift=shift))


def _permutations(plain: SharedLayout, run: int) -> Iterator[Permutation]:
    """Two neighbouring runs of dimensions change places. A flat array is tried as records of a few sizes."""
    strides = _strides(plain) or [size for size in (2, 4, 8, 16, 32) if plain.count % size == 0]
    bounds = sorted({run, plain.count, *(stride for stride in strides if stride % run == 0)})
    for cell, row, matrix in itertools.combinations(bounds, 3):
        is_declared = _strides(plain) or (cell, matrix) == (run, plain.count)
        if is_declared and matrix % row == 0 and row % cell == 0 and plain.count % matrix == 0:
            yield Permutation(rows=matrix // row, columns=row // cell, run=cell)
