"""Reduces a winner to its shortest recipe of equal speed, so that the manifest shows what mattered."""

from collections.abc import Callable, Sequence

from passsearch.formats.passes import split_pipeline
from passsearch.formats.recipe import DEFAULT_PASSES, TOP_LEVEL, Recipe
from passsearch.formats.trials import Trial
from passsearch.search.space import changed

Cut = Callable[[Recipe], Recipe]
TryAll = Callable[[Sequence[Recipe]], list[Trial]]

_EQUAL_SPEED = 0.99


def shrink(winner: Recipe, try_all: TryAll) -> Trial:
    """Tries every cut alone, then as many of the harmless ones together as stay harmless."""
    possible = cuts(winner)
    best, *alone = try_all([winner, *(cut(winner) for cut in possible)])
    reference = best

    def is_equal(trial: Trial) -> bool:
        return trial.score > 0 and (trial.cubin == reference.cubin or trial.score >= _EQUAL_SPEED * reference.score)

    # Cuts that leave the machine code as it is are the likeliest to combine.
    harmless = [(trial.cubin != reference.cubin, order) for order, trial in enumerate(alone) if is_equal(trial)]
    steps = [winner]
    for _, order in sorted(harmless):
        steps.append(possible[order](steps[-1]))
    return next((trial for trial in reversed(try_all(steps[1:])) if is_equal(trial)), best)


def cuts(recipe: Recipe) -> list[Cut]:
    def setting(**changes: object) -> Cut:
        return lambda current: changed(current, changes)

    def without_fact(field: str, fact: object) -> Cut:
        return lambda current: current.replace(**{field: [kept for kept in getattr(current, field) if kept != fact]})

    def without_pass(name: str) -> Cut:
        return lambda current: current.replace(passes=",".join(p for p in split_pipeline(current.passes) if p != name))

    if recipe.route == "source":
        # Its facts are what its launch was worked out from.
        return [setting(**{name: None}) for name in ("min_blocks", "max_registers") if getattr(recipe, name)]
    cuts = [without_fact(field, fact) for field in ("scalars", "ranges") for fact in getattr(recipe, field)]
    cuts += [setting(**{name: False}) for name in ("aligned", "no_alias") if getattr(recipe, name)]
    cuts += [
        setting(**{name: None})
        for name in ("grid", "coarsen", "reshape", "min_blocks", "max_registers")
        if getattr(recipe, name)
    ]
    cuts += [without_fact("layouts", layout) for layout in recipe.layouts]
    # A shorter MLIR pipeline may not have been prepared.
    cuts += [setting(mlir="")] * bool(recipe.mlir)
    cuts += [setting(options={name: None}) for name in recipe.options]
    cuts += [setting(codegen_level=TOP_LEVEL)] * (recipe.codegen_level != TOP_LEVEL)
    if recipe.route == "llvm" and recipe.passes != DEFAULT_PASSES:
        cuts.append(setting(passes=DEFAULT_PASSES))
        cuts += [without_pass(name) for name in dict.fromkeys(split_pipeline(recipe.passes)) if "default" not in name]
    return cuts
