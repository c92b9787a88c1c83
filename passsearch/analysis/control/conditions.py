"""The integer comparisons that are known to hold in each basic block."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from passsearch.llvm.c_api import llvm
from passsearch.llvm.values import Op, Value

# LLVM's predicates, as whether they are signed, whether the left side is the smaller, and whether they are strict.
_PREDICATES = {
    34: (False, False, True), 35: (False, False, False), 36: (False, True, True), 37: (False, True, False),
    38: (True, False, True), 39: (True, False, False), 40: (True, True, True), 41: (True, True, False),
}  # fmt: skip


class Order(NamedTuple):
    """`smaller + gap <= larger`."""

    smaller: Value
    larger: Value
    gap: int
    is_signed: bool


def known_orders(function: Value) -> dict[int, list[Order]]:
    """By block: the conditions of the branches that every path to it has taken."""
    blocks, predecessors = function.blocks, defaultdict[int, list[int]](list)
    for block in blocks:
        ending = llvm().GetBasicBlockTerminator(block)
        for index in range(llvm().GetNumSuccessors(ending)):
            predecessors[llvm().GetSuccessor(ending, index)].append(block)
    entered = {block: list(_on_entry(block, found[0])) for block, found in predecessors.items() if len(found) == 1}
    dominators = _dominators(blocks, predecessors)
    return {
        block: [order for above in sorted(dominators[block]) for order in entered.get(above, ())] for block in blocks
    }


def _dominators(blocks: list[int], predecessors: dict[int, list[int]]) -> dict[int, set[int]]:
    dominators = {block: set(blocks) if predecessors.get(block) else {block} for block in blocks}
    has_changed = True
    while has_changed:
        has_changed = False
        for block in (block for block in blocks if predecessors.get(block)):
            common = set.intersection(*(dominators[before] for before in predecessors[block])) | {block}
            has_changed |= common != dominators[block]
            dominators[block] = common
    return dominators


def _on_entry(block: int, predecessor: int) -> Iterator[Order]:
    branch = Value(llvm().GetBasicBlockTerminator(predecessor))
    if branch.op == Op.BRANCH and len(branch.operands) == 3:
        yield from _implied(branch.operand(0), llvm().GetSuccessor(branch.ref, 0) == block)


def _implied(condition: Value, holds: bool) -> Iterator[Order]:
    op = condition.op
    if op == (Op.AND if holds else Op.OR):
        for part in condition.operands:
            yield from _implied(part, holds)
    elif op == Op.SELECT:
        # `a && b` is `select a, b, false`, and `a || b` is `select a, true, b`.
        first, if_true, if_false = condition.operands
        constant, second = (if_false, if_true) if holds else (if_true, if_false)
        if constant.integer is not None and bool(constant.integer) != holds:
            yield from (*_implied(first, holds), *_implied(second, holds))
    elif op == Op.ICMP and (predicate := _PREDICATES.get(llvm().GetICmpPredicate(condition.ref))):
        is_signed, is_left_smaller, is_strict = predicate
        left, right = condition.operands
        smaller, larger = (left, right) if is_left_smaller == holds else (right, left)
        yield Order(smaller, larger, int(is_strict == holds), is_signed)
