"""Turns a confirmed winner into skills, which fresh replays must bear out."""

import textwrap
from collections.abc import Sequence

from passsearch.formats.capture import Identity
from passsearch.formats.kernel_names import bare_name
from passsearch.formats.recipe import Recipe
from passsearch.formats.skill import Change, Skill, Verification
from passsearch.search.confirmation.shrink import TryAll
from passsearch.search.space import Space, with_steps
from passsearch.skills.changes import change_of, describe, join, split
from passsearch.skills.library import MIN_GAIN
from passsearch.transforms.registry import steps_of

_WIDTH = 200
# A part that gives less is left out of the whole.
_WORTH_KEEPING = 1.01


def distil(winner: Recipe, space: Space, replay: TryAll) -> list[tuple[Change, float]]:
    """The winner's minimal change, and each part that gains on its own account, with their speed-ups."""
    if winner.route not in ("llvm", "vendor"):
        return []
    needed_steps = (step for step in steps_of(winner) if step.is_needed(winner.route))
    plain = with_steps(space.llvm, needed_steps) if space.llvm else space.vendor
    parts = split(change_of(winner))

    def scores(choices: Sequence[Sequence[Change]]) -> list[float]:
        return [trial.score for trial in replay([space.adopting([join(choice)], plain) for choice in choices])]

    whole, again, *without = scores([parts, parts, *([p for p in parts if p is not part] for part in parts)])
    if not (whole and again):
        return []
    bar = max(MIN_GAIN, (max(whole, again) / min(whole, again)) ** 2)
    # Without its only part, a vendor recipe is the baseline.
    others = [1.0] if winner.route == "vendor" else without
    gains = [(part, min(whole, again) / other if other else 0.0) for part, other in zip(parts, others, strict=True)]
    needed = [part for part, gain in gains if not gain or gain >= _WORTH_KEEPING]
    minimal, control = scores([needed, []])
    if minimal * _WORTH_KEEPING**2 < min(whole, again):
        # Parts that stand in for one another each look needless.
        needed, minimal = parts, min(whole, again)
    if not needed or minimal < bar * (1.0 if winner.route == "vendor" else max(1.0, control)):
        return []
    found = [(join(needed), minimal)]
    return found + [(part, gain) for part, gain in gains if gain >= bar and len(needed) > 1]


def verification(kernel: Identity, gpu: str, speedup: float) -> Verification:
    name, unit = bare_name(kernel.name)[:_WIDTH], kernel.unit[-_WIDTH:]
    return Verification(gpu=gpu, arch=kernel.arch, unit=unit, kernel=name, speedup=round(speedup, 3))


def as_skill(change: Change, traits: Sequence[str], seen: Verification) -> Skill:
    name = describe(change)
    return Skill(
        name=name if len(name) <= _WIDTH else name[: _WIDTH - 3] + "...",
        description=textwrap.shorten(f"First seen to gain on a kernel with {', '.join(traits)}.", _WIDTH),
        change=change,
        tags=dict.fromkeys(traits, 1),
        verified=(seen,),
    )
