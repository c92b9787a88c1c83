"""Lets tiles reach beyond a memref's end.

Operations are tiled on stand-ins that whole tiles cover, so every tile has a static shape. At the end, each access
goes to the real memref: a load from beyond it takes the nearest element, and a store there is left out.
"""

import functools
import math
from collections.abc import Sequence

from mlir import ir
from mlir.dialects import arith, memref, vector

from passsearch.compile.mlir.bindings.linalg.indices import Value, constant, is_below, only_if
from passsearch.compile.mlir.bindings.operations import Operation, body, inside
from passsearch.compile.mlir.nests import Nest
from passsearch.errors import DeclinedError

_STAND_IN = "builtin.unrealized_conversion_cast"
# Each with the operand that is its memref.
_ACCESSES = {"memref.load": 0, "vector.load": 0, "memref.store": 1, "vector.store": 1}


def pad(operation: Operation, nest: Nest, turns: Sequence[int]) -> None:
    """Gives the operation's loops so many turns."""
    for operand in nest.operands:
        real = operation.operands[operand.position]
        shape = list(map(max, real.type.shape, operand.shape(turns)))
        if shape != real.type.shape:
            padded = ir.MemRefType.get(shape, real.type.element_type)
            place = ir.InsertionPoint.at_block_begin(body(operation.parent))
            operation.operands[operand.position] = ir.Operation.create(_STAND_IN, [padded], [real], ip=place).result


def redirect(array: Value, other: Value) -> list[Operation]:
    """Gives the array's loads and stores to one whose rows may have another length. Returns them."""
    shape, accesses = array.type.shape, []
    for user, position in [(use.owner.operation, use.operand_number) for use in array.uses]:
        if _ACCESSES.get(user.name) != position:
            raise DeclinedError(f"MLIR has left a {user.name} on a tile")
        user.operands[position] = other
        if _lanes(user) > 1 and shape[-1] == 1:
            # Where rows have one element, MLIR lets a vector run across them.
            accesses += _by_elements(user, max(dimension for dimension, size in enumerate(shape) if size > 1))
        else:
            accesses.append(user)
    return accesses


def keep_inside(function: Operation) -> None:
    for stand_in in list(inside(function, _STAND_IN)):
        real = stand_in.operands[0]
        shape, last = real.type.shape, real.type.rank - 1
        ends = {dimension: end for dimension, end in enumerate(shape) if end != stand_in.result.type.shape[dimension]}
        for access in redirect(stand_in.result, real):
            # A branch around a vector that could lie across the end would make its loads wait for one another.
            may_cross = last in ends and math.gcd(shape[last], _known_factor(access.operands[-1])) % _lanes(access)
            for part in _by_elements(access, last) if may_cross else [access]:
                _guard(part, ends)
        stand_in.erase()


def _by_elements(access: Operation, dimension: int) -> list[Operation]:
    array, *indices = list(access.operands)[_ACCESSES[access.name] :]
    before, start, after, lanes = indices[:dimension], indices[dimension], indices[dimension + 1 :], _lanes(access)
    with ir.InsertionPoint(access):
        places = [[*before, arith.addi(start, constant(lane)), *after] for lane in range(lanes)]
        if access.name == "vector.load":
            parts = [memref.LoadOp(array, place).operation for place in places]
            access.result.replace_all_uses_with(vector.from_elements(access.result.type, [p.result for p in parts]))
        else:
            values = [vector.extract(access.operands[0], [], [lane]) for lane in range(lanes)]
            parts = [memref.StoreOp(value, array, at).operation for value, at in zip(values, places, strict=True)]
    access.erase()
    return parts


def _guard(access: Operation, ends: dict[int, int]) -> None:
    first, last = _ACCESSES[access.name] + 1, len(access.operands) - 1
    with ir.InsertionPoint(access):
        if access.name.endswith("store"):
            tests = (is_below(access.operands[first + dimension], end) for dimension, end in ends.items())
            only_if(functools.reduce(arith.andi, tests), [access])
            return
        for place, end in ((first + dimension, end) for dimension, end in ends.items()):
            nearest = constant(end - (_lanes(access) if place == last else 1))
            access.operands[place] = arith.minui(access.operands[place], nearest)


def _lanes(access: Operation) -> int:
    of = (access.operands[0] if access.name.endswith("store") else access.result).type
    if isinstance(of, ir.VectorType) and of.rank > 1:
        raise DeclinedError(f"MLIR has left an access of a {of} on a tile")
    return math.prod(of.shape) if isinstance(of, ir.VectorType) else 1


def _known_factor(index: Value) -> int:
    """A number that divides it."""
    if isinstance(index.owner, ir.Block):
        loop = index.owner.owner.operation
        is_counter = loop.name == "scf.for" and index == index.owner.arguments[0]
        return math.gcd(_known_factor(loop.operands[0]), _known_factor(loop.operands[2])) if is_counter else 1
    source = index.owner.operation
    match source.name:
        case "arith.constant":
            return abs(int(ir.IntegerAttr(source.attributes["value"]).value))
        case "arith.addi":
            return math.gcd(*map(_known_factor, source.operands))
        case "arith.muli":
            return math.prod(map(_known_factor, source.operands))
    return 1
