"""An order of basic blocks in which a loop's body comes before whatever follows the loop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

Graph = Mapping[int, Sequence[int]]


@dataclass
class Flow:
    order: list[int] = field(default_factory=list)
    # Each loop's blocks, by its header.
    loops: dict[int, set[int]] = field(default_factory=dict)


def find_flow(successors: Graph, entry: int) -> Flow:
    flow = Flow()
    _arrange(successors, [entry], set(successors), flow)
    return flow


def _arrange(successors: Graph, starts: Sequence[int], region: set[int], flow: Flow) -> None:
    """Kosaraju's components come in topological order. Each cycle is a loop, arranged in turn without its header."""
    finished = _post_order(successors, starts, region)
    predecessors: dict[int, list[int]] = {block: [] for block in finished}
    for block in finished:
        for following in predecessors.keys() & successors[block]:
            predecessors[following].append(block)
    left = set(finished)
    for head in reversed(finished):
        if head in left:
            component = set(_post_order(predecessors, [head], left))
            left -= component
            flow.order.append(head)
            if len(component) > 1 or head in successors[head]:
                flow.loops[head] = component
                _arrange(successors, successors[head], component - {head}, flow)


def _post_order(edges: Graph, starts: Sequence[int], region: set[int]) -> list[int]:
    finished: list[int] = []
    seen: set[int] = set()
    stack = [(start, False) for start in starts]
    while stack:
        block, is_done = stack.pop()
        if is_done:
            finished.append(block)
        elif block in region and block not in seen:
            seen.add(block)
            stack += [(block, True), *((following, False) for following in edges[block])]
    return finished
