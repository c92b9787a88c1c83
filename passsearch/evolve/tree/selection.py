"""Which version of the kernel to rewrite next."""

import math
import random
from collections.abc import Callable, Sequence
from typing import Literal

from passsearch.formats.results.evolution import Node

Selection = Literal["map-elites", "uct", "greedy"]

ISLANDS = 3
_MIGRATION_INTERVAL = 4
_EXPLORATION = 0.7
_REGISTER_BIN = 16


def select(selection: Selection, nodes: Sequence[Node], island: int, generation: int, chance: random.Random) -> Node:
    """`nodes` is the whole tree, with the requests that this generation has made so far."""
    sound = [node for node in nodes if node.fitness]
    if selection == "greedy":
        return max(sound, key=_fitness)
    if selection == "uct":
        return max(sound, key=_upper_bound(nodes))
    ranked = sorted(elites(sound, island, generation), key=_fitness, reverse=True)
    return chance.choices(ranked, [1 / rank for rank in range(1, len(ranked) + 1)])[0]


def elites(sound: Sequence[Node], island: int, generation: int) -> list[Node]:
    """The best of each cell on an island. Every few generations, the best of the island before it arrives."""
    migration = (generation - 1) // _MIGRATION_INTERVAL * _MIGRATION_INTERVAL
    neighbours = [node for node in sound if node.island == (island - 1) % ISLANDS and node.generation <= migration]
    residents = [node for node in sound if node.island == island or node.role == "original"]
    migrants = sorted(neighbours, key=_fitness)[-1:]
    return list({_cell(node): node for node in sorted((*residents, *migrants), key=_fitness)}.values())


def _cell(node: Node) -> tuple[int, int, int]:
    assert node.features
    shared, size = node.features.shared_bytes, node.features.instructions
    return node.features.registers // _REGISTER_BIN, (shared // 1024).bit_length(), size.bit_length()


def _fitness(node: Node) -> float:
    return node.fitness


def _upper_bound(nodes: Sequence[Node]) -> Callable[[Node], float]:
    """A version's value is the mean fitness of it and its children. One that still waits counts only as a visit."""
    attempts = [node for node in nodes if node.role != "summary"]
    best = max(map(_fitness, attempts))

    def bound(node: Node) -> float:
        family = [node, *(other for other in attempts if other.parent == node.name)]
        values = [other.fitness / best for other in family if other.fate not in ("waiting", "replied")]
        return sum(values) / len(values) + _EXPLORATION * math.sqrt(math.log(len(attempts)) / len(family))

    return bound
