"""Picks sets of retrieved skills to try, and learns from how they did by REINFORCE."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from passsearch.formats.skill import MAX_WEIGHT, Skill

MAX_REWARD = 6.0
_RELEVANCE_WEIGHT = 3.0
_LEARNING_RATE = 0.5
_SET_SIZES = (1, 1, 1, 2, 2, 3)


@dataclass(frozen=True)
class Brief:
    """What was retrieved for one kernel: each skill with its relevance."""

    traits: tuple[str, ...]
    retrieved: tuple[tuple[Skill, float], ...]

    @property
    def logits(self) -> dict[str, float]:
        return {
            skill.id: _RELEVANCE_WEIGHT * relevance
            + skill.bias
            + sum(skill.weights.get(trait, 0.0) for trait in self.traits)
            for skill, relevance in self.retrieved
        }


def reward(speedup: float) -> float:
    """`speedup` is 0 for a failure."""
    return min(MAX_REWARD, speedup)


def leave_one_out(rewards: Sequence[float]) -> list[float]:
    """Each reward less the mean of the others."""
    others = len(rewards) - 1
    return [own - (sum(rewards) - own) / others if others else 0.0 for own in rewards]


def pick_set(logits: Mapping[str, float], chance: random.Random) -> tuple[str, ...]:
    """Up to three skills, drawn one after another from a softmax."""
    remaining, picked = dict(logits), []
    for _ in range(min(len(remaining), chance.choice(_SET_SIZES))):
        picked.append(chance.choices(list(remaining), list(_softmax(remaining).values()))[0])
        del remaining[picked[-1]]
    return tuple(picked)


def gradient(logits: Mapping[str, float], sets: Sequence[Sequence[str]], rewards: Sequence[float]) -> dict[str, float]:
    """How each logit should move after one group of sets. The empty control only shifts the others' advantages."""
    moves = dict.fromkeys(logits, 0.0)
    for picked, advantage in zip(sets, leave_one_out(rewards), strict=True):
        remaining = dict(logits)
        for chosen in picked:
            for name, probability in _softmax(remaining).items():
                moves[name] += advantage * ((name == chosen) - probability)
            del remaining[chosen]
    return moves


def trained(skill: Skill, traits: Sequence[str], move: float) -> Skill:
    """Half of a step holds for every kernel, and half for kernels with these traits."""

    def bounded(weight: float) -> float:
        return round(max(-MAX_WEIGHT, min(MAX_WEIGHT, weight)), 3)

    step = _LEARNING_RATE * max(-2.0, min(2.0, move))
    weights = skill.weights | {trait: skill.weights.get(trait, 0.0) + step / len(traits) for trait in traits}
    kept = {trait: bounded(weight) for trait, weight in sorted(weights.items()) if bounded(weight)}
    return skill.replace(bias=bounded(skill.bias + step), weights=kept)


def _softmax(logits: Mapping[str, float]) -> dict[str, float]:
    top = max(logits.values())
    powers = {name: math.exp(logit - top) for name, logit in logits.items()}
    total = sum(powers.values())
    return {name: power / total for name, power in powers.items()}
