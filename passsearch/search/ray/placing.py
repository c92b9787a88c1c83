"""Which builder compiles a recipe."""

import random
from collections.abc import Callable, Sequence

from passsearch.search.ray.roster import Member


def choose_builder(builders: Sequence[Member], calls: Callable[[Member], int], place: int) -> Member:
    """On the least busy node, the same one for the kernel at this `place`, until that has a call for each core.

    A node's builders share its cores, but each keeps only the stages that it has compiled itself.
    """
    nodes: dict[str, list[Member]] = {}
    for builder in builders:
        nodes.setdefault(builder.node, []).append(builder)

    def load(members: Sequence[Member]) -> float:
        return (sum(map(calls, members)) + random.random()) / sum(member.cores for member in members)

    near = min(nodes.values(), key=load)
    first = place % len(near)
    return min((*near[first:], *near[:first]), key=lambda builder: calls(builder) // builder.cores)
