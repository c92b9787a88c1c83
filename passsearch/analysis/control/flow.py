"""The order in which a warp's lanes can run basic blocks so that they meet again as early as they can."""

from collections.abc import Iterator, Mapping, Sequence

# Blocks and loops. A loop's first item is its head.
Nest = list["int | Nest"]


def loop_nest(head: int, successors: Mapping[int, Sequence[int]]) -> Nest:
    """Every block after those that lead to it, back edges aside, and a loop's blocks before its exits.

    Kosaraju's algorithm yields the loops in order. Each is then ordered alike, less the edges to its head.
    """
    edges = {block: [s for s in found if s != head and s in successors] for block, found in successors.items()}
    predecessors: dict[int, list[int]] = {block: [] for block in edges}
    reached = postorder(head, edges, set())
    for block in reached:
        for successor in edges[block]:
            predecessors[successor].append(block)
    nest: Nest = []
    placed: set[int] = set()
    for block in reversed(reached):
        if block not in placed:
            loop = postorder(block, predecessors, placed)
            is_loop = len(loop) > 1 or block in edges[block]
            nest.append(loop_nest(block, {member: edges[member] for member in loop}) if is_loop else block)
    return nest


def flattened(nest: Nest) -> Iterator[int]:
    for item in nest:
        yield from flattened(item) if isinstance(item, list) else (item,)


def postorder(start: int, edges: Mapping[int, Sequence[int]], seen: set[int]) -> list[int]:
    order, path = [], [(start, iter(edges[start]))]
    seen.add(start)
    while path:
        following = next((block for block in path[-1][1] if block not in seen), None)
        if following is None:
            order.append(path.pop()[0])
        else:
            seen.add(following)
            path.append((following, iter(edges[following])))
    return order
