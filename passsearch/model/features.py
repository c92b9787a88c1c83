"""The numbers that describe a candidate to the forest. One that is absent counts as 0."""

import math

from passsearch.formats.recipe import Recipe
from passsearch.model.analytical import analyse
from passsearch.model.workload import Workload
from passsearch.transforms.registry import all_transforms, by_transform, steps_of

Features = dict[str, float]

ANALYTICAL = "analytical microseconds"
_RAW = "raw "
_PER_SLOT = (
    "integer", "single", "double", "special", "routine", "branch", "barrier", "global", "shared", "wavefronts", "lines",
    "local words", "loaded sectors", "stored sectors", "rounds", "cramped rounds", "chain",
)  # fmt: skip


def is_raw(name: str) -> bool:
    """Whether the feature is known without compiling or sampling."""
    return name.startswith(_RAW)


def launch_shape(found: Features) -> tuple[float, ...]:
    return tuple(found.get(_RAW + name, 0) for name in ("block x", "block y", "block z", "blocks"))


def features(work: Workload, recipe: Recipe, arch: str) -> Features:
    """Most are ratios, so that what one kernel teaches holds for a larger one."""
    analysis, warp, resources = analyse(work, arch), work.warp, work.resources
    slowest, slots, loads = max(analysis.limits.values()), max(1, warp["slots"]), max(1, warp["loads"])
    described = {
        ANALYTICAL: analysis.microseconds,
        **{f"{name} limit": cycles / slowest for name, cycles in analysis.limits.items()},
        "resident blocks": analysis.resident_blocks,
        "occupancy": analysis.occupancy,
        "active warps": analysis.active_warps,
        "waves": analysis.waves,
        "wave fill": analysis.waves / math.ceil(analysis.waves),
        "registers": resources.registers,
        "spilled bytes": resources.spill_loads + resources.spill_stores,
        "stack bytes": resources.stack,
        "shared bytes": work.shared_bytes,
        "instructions": work.instructions,
        "expansion": work.expansion,
        "slots": slots,
        **{f"{name} per slot": warp[name] / slots for name in _PER_SLOT},
        "loads per round": loads / max(1, warp["rounds"]),
        "words per load": warp["loaded words"] / loads,
        "sectors per load": warp["loaded sectors"] / loads,
        "read-only share": warp["read-only loads"] / loads,
        "block's share of sectors": work.block_sectors / max(1, work.warps * warp["loaded sectors"]),
        **{_RAW + name: value for name, value in _raw(work, recipe).items()},
    }
    return {name: float(f"{value:.5g}") for name, value in described.items() if value}


def _raw(work: Workload, recipe: Recipe) -> Features:
    steps = by_transform(steps_of(recipe))
    own = (kind.features(steps.get(kind, ()), recipe.route) for kind in all_transforms().values())
    return {
        **{f"block {axis}": extent for axis, extent in zip("xyz", work.block, strict=True)},
        "threads": math.prod(work.block),
        "blocks": math.prod(work.grid),
        "llvm route": recipe.route == "llvm",
        **{name: value for found in own for name, value in found.items()},
    }
