"""A tree as JSON Lines, for those who train a model of their own."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from passsearch.evolve.tree.lessons import own_reward
from passsearch.evolve.tree.store import Tree
from passsearch.formats.capture import Identity
from passsearch.formats.results.evolution import Node
from passsearch.skills.selector import leave_one_out

Step = dict[str, Any]


def trajectories(tree: Tree, kernel: Identity) -> str:
    """A step's advantage is its reward less the mean of the others in its group. Groups are formed by role."""
    groups: dict[str, list[Step]] = defaultdict(list)
    for step in _steps(tree):
        groups[step["group"]].append(step)
    head = {"version": 1, "kernel": kernel.name, "unit": kernel.unit, "arch": kernel.arch}
    return "".join(
        json.dumps({**head, **step, "advantage": round(advantage, 4)}) + "\n"
        for steps in groups.values()
        for step, advantage in zip(steps, leave_one_out([step["reward"] for step in steps]), strict=True)
    )


def _steps(tree: Tree) -> Iterator[Step]:
    ended = [node for node in tree if node.parent and node.fate not in ("waiting", "replied")]
    selections: dict[tuple[int, tuple[str, ...]], list[float]] = defaultdict(list)
    for node in ended:
        if node.role != "summary":
            yield _step(node, "rewrite", f"rewrite/{node.parent}", own_reward(node, tree))
        elif (proofs := [other for other in ended if other.parent == node.name]) or node.fate != "ok":
            yield _step(node, "summarise", "summarise", own_reward(proofs[0], tree) if proofs else 0.0)
        if node.role == "rewrite":
            selections[node.generation, node.skills].append(own_reward(node, tree))
    for (generation, skills), rewards in selections.items():
        chosen = {"traits": tree.original.traits, "skills": skills, "reward": round(statistics.mean(rewards), 4)}
        yield {"role": "select", "group": f"select/{generation}", **chosen}


def _step(node: Node, role: str, group: str, reward: float) -> Step:
    fields = node.model_dump(include={"name", "parent", "prompt", "reply", "author", "fate", "detail", "skills"})
    return {"role": role, "group": group, **fields, "reward": round(reward, 4)}
