"""A function's basic blocks, and which of them every path must pass."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from passsearch.analysis.control.flow import postorder
from passsearch.llvm.values import Value, terminator

Edges = Mapping[int, Sequence[int]]
# Where every return leads. No block has this address.
EXIT = 0


def reversed_edges(edges: Edges) -> dict[int, list[int]]:
    backwards: dict[int, list[int]] = {node: [] for node in edges}
    for node, targets in edges.items():
        for target in targets:
            backwards[target].append(node)
    return backwards


class Dominators:
    """Of the nodes that the root reaches, by the method of Cooper, Harvey and Kennedy."""

    def __init__(self, root: int, edges: Edges) -> None:
        order, sources = postorder(root, edges, set()), reversed_edges(edges)
        self._root, self._rank = root, {node: rank for rank, node in enumerate(order)}
        self.immediate = {root: root}
        has_changed = True
        while has_changed:
            has_changed = False
            for node in order[-2::-1]:
                common, *others = (source for source in sources[node] if source in self.immediate)
                for other in others:
                    common = self._common(common, other)
                has_changed |= self.immediate.get(node) != common
                self.immediate[node] = common

    def of(self, node: int) -> Iterator[int]:
        """The node itself, and then upwards."""
        while node in self.immediate and node != self._root:
            yield node
            node = self.immediate[node]
        if node == self._root:
            yield node

    def dominates(self, above: int, node: int) -> bool:
        """A dominator ranks higher, so most questions about a long function end at once."""
        if above not in self._rank or node not in self._rank:
            return False
        while self._rank[node] < self._rank[above]:
            node = self.immediate[node]
        return node == above

    def _common(self, one: int, other: int) -> int:
        while one != other:
            if self._rank[one] > self._rank[other]:
                one, other = other, one
            one = self.immediate[one]
        return one


class Graph:
    """Blocks that cannot be reached are left out."""

    def __init__(self, function: Value) -> None:
        edges = {block: terminator(block).successors for block in function.blocks}
        # Each after those that lead to it, back edges aside.
        self.blocks = postorder(function.blocks[0], edges, set())[::-1]
        self.successors = {block: edges[block] for block in self.blocks}
        self.predecessors = reversed_edges(self.successors)

    @cached_property
    def dominators(self) -> Dominators:
        return Dominators(self.blocks[0], self.successors)

    @cached_property
    def post_dominators(self) -> Dominators:
        edges = {block: targets or [EXIT] for block, targets in self.successors.items()}
        return Dominators(EXIT, reversed_edges({**edges, EXIT: []}))

    def dominates(self, above: int, block: int) -> bool:
        return self.dominators.dominates(above, block)

    def meeting(self, block: int) -> int:
        """Where all paths from a block meet again; EXIT if only there, or never."""
        return self.post_dominators.immediate.get(block, EXIT)

    def controlled(self, block: int) -> set[int]:
        """The blocks between one and its meeting."""
        seen = {meeting := self.meeting(block)}
        for successor in self.successors[block]:
            if successor not in seen:
                postorder(successor, self.successors, seen)
        return seen - {meeting}

    def joins(self, block: int) -> set[int]:
        """The blocks that two of its branches reach by paths with nothing in common."""
        targets, inside = list(dict.fromkeys(self.successors[block])), self.controlled(block) - {block}
        # A node for each branch, under a root. A join has no dominator but that root.
        branches = {-2 - index: [target] for index, target in enumerate(targets)}
        onwards = {member: self.successors[member] for member in inside}
        tree = Dominators(-1, {block: [], self.meeting(block): [], -1: list(branches), **branches, **onwards})
        return {node for node, above in tree.immediate.items() if above == -1 and node > 0}
