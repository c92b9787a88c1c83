"""A recipe as a change that fits other kernels, its parts, and words for them."""

import math
from collections.abc import Iterable

from passsearch.formats.recipe import DEFAULT_PASSES, TOP_LEVEL, Recipe
from passsearch.formats.skill import Change

_SIZES = {"ranges": "integer ranges", "scalars": "fixed scalars", "grid": "fixed scalars and grid"}


def change_of(recipe: Recipe) -> Change:
    sizes = "grid" if recipe.grid else "scalars" if recipe.scalars else "ranges" if recipe.ranges else None
    threads = math.prod(recipe.launched_block or ())
    return Change.model_validate(
        {
            **{name: getattr(recipe, name) for name in ("no_alias", "aligned", "reshape", "coarsen", "options")},
            "vendor": recipe.route == "vendor",
            "sizes": sizes,
            "passes": "" if recipe.passes == DEFAULT_PASSES else recipe.passes,
            "codegen_level": None if recipe.codegen_level == TOP_LEVEL else recipe.codegen_level,
            "resident_threads": recipe.min_blocks and recipe.min_blocks * threads,
            "max_registers": recipe.max_registers,
        }
    )


def split(change: Change) -> list[Change]:
    """Each part alone. The options for unrolling work only together, and the vendor route has just one part."""
    if change.vendor:
        return [change]
    unrolling = {name: value for name, value in change.options.items() if name.startswith("unroll")}
    return [
        *(Change.model_validate({name: value}) for name, value in change.parts.items() if name != "options"),
        *([Change(options=unrolling)] if unrolling else []),
        *(Change(options={name: value}) for name, value in change.options.items() if name not in unrolling),
    ]


def join(changes: Iterable[Change]) -> Change:
    whole = Change()
    for change in changes:
        whole = whole.replace(**{**change.parts, "options": whole.options | change.options})
    return whole


def describe(change: Change) -> str:
    def shape(extents: Iterable[int]) -> str:
        return "x".join(map(str, extents))

    words = [
        "vendor PTX" if change.vendor else "",
        "no-alias" if change.no_alias else "",
        "aligned" if change.aligned else "",
        _SIZES[change.sizes] if change.sizes else "",
        f"block {shape(change.reshape)}" if change.reshape else "",
        f"coarsened by {shape(change.coarsen)}" if change.coarsen else "",
        *(f"{name}={value}" for name, value in change.options.items()),
        f"code generation level {change.codegen_level}" if change.codegen_level else "",
        f"{change.resident_threads} resident threads" if change.resident_threads else "",
        f"max-registers {change.max_registers}" if change.max_registers else "",
        change.passes,
    ]
    return ", ".join(filter(None, words))
