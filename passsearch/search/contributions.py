"""What each part of a winning recipe is worth."""

from typing import Any

from passsearch.formats.recipe import DEFAULT_PASSES, TOP_LEVEL, Recipe
from passsearch.search.shrink import TryAll

_BOUNDS: dict[str, dict[str, Any]] = {"launch bounds": {"min_blocks": None, "max_registers": None}}
_PARTS: dict[str, dict[str, Any]] = {
    "no-alias": {"no_alias": False},
    "alignment": {"aligned": False},
    "sizes": {"scalars": (), "ranges": (), "grid": None},
    "geometry": {"reshape": None, "coarsen": None},
    "shared layout": {"layouts": ()},
    "MLIR passes": {"mlir": ""},
    "passes and options": {"passes": DEFAULT_PASSES, "options": {}, "codegen_level": TOP_LEVEL},
    **_BOUNDS,
}


def contributions(winner: Recipe, try_all: TryAll) -> dict[str, float]:
    """For each part that a winner uses, its speed over its speed without that part."""
    usable = _PARTS if winner.route == "llvm" else _BOUNDS
    without = {name: recipe for name, changes in usable.items() if (recipe := winner.replace(**changes)) != winner}
    whole, *trials = try_all([winner, *without.values()])
    pairs = zip(without, trials, strict=True)
    return {name: round(whole.score / trial.score, 3) for name, trial in pairs if whole.score and trial.score}
