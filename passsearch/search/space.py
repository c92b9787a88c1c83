"""The recipes that are worth trying for one target, as a few independent choices."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from passsearch.formats.document import Dim3
from passsearch.formats.geometry import launched_grid
from passsearch.formats.guard import SMALL_LIMIT, FixedInteger, IntegerRange
from passsearch.formats.recipe import (
    DEFAULT_PASSES,
    MAX_BLOCK_DEPTH,
    MAX_BLOCK_THREADS,
    TOP_LEVEL,
    Fusion,
    Recipe,
)
from passsearch.ir.geometry import AXES
from passsearch.search.builder import Traits
from passsearch.search.pipelines import STARTS
from passsearch.search.targets import Target

# Each choice's values. A value is a set of changes to a recipe; the first value is the plainest.
Choices = dict[str, list[dict[str, Any]]]

_THREADS_PER_MULTIPROCESSOR = 2048
_REGISTERS_PER_MULTIPROCESSOR = 65536
# Enough for the widest vector load of the smallest type.
_MAX_MULTIPLE = 16
_UNROLL_OPTIONS = ("unroll-count", "unroll-threshold", "unroll-partial-threshold", "unroll-runtime")
_SWITCHES = {
    "disable-lsr": 1,
    "disable-machine-licm": 1,
    "disable-machine-sink": 1,
    "enable-pre": 0,
    "indvars-widen-indvars": 0,
    "nvptx-sched4reg": 1,
    "two-entry-phi-node-folding-threshold": 16,
}


def changed(recipe: Recipe, changes: Mapping[str, Any]) -> Recipe:
    """Options merge with the recipe's own, and None removes one."""
    options = {**recipe.options, **changes.get("options", {})}
    return recipe.replace(**{**changes, "options": {name: v for name, v in options.items() if v is not None}})


def _unrolling(count: int | None, threshold: int | None) -> dict[str, Any]:
    values = (count, threshold, threshold, 1 if count and count > 1 else None)
    return {"options": dict(zip(_UNROLL_OPTIONS, values, strict=True))}


# nvcc unrolls a short loop over a local array whole, so that the array stays in registers. By default LLVM does not.
_FULL_UNROLLING = {"options": {**dict.fromkeys(_UNROLL_OPTIONS), "unroll-threshold": 1500}}


class Space:
    def __init__(
        self, target: Target, traits: Traits, fusions: Sequence[Fusion], tilings: Sequence[Recipe] = ()
    ) -> None:
        """`fusions` are the modes that were seen to agree with the baseline; with none, LLVM is of no use."""
        self._target = target
        self.tilings = tilings
        summary = traits.summary
        self.vendor = Recipe(route="vendor", block=target.block)
        self.llvm = plain_recipe(target, fusions[0]) if fusions else None
        self.bounds = _bounds(target.block) if traits.allows_register_bounds else [{}]
        choices: Choices = {
            "no_alias": [{"no_alias": value} for value in (False, True) if len(summary.pointers) > 1 or not value],
            "aligned": [{"aligned": value} for value in (False, True) if summary.pointers or not value],
            "scalars": _knowledge(target, traits),
            "coarsen": [{"coarsen": factors} for factors in (None, *_coarsenings(summary.free_axes))],
            "shape": [{"reshape": shape} for shape in (None, *_shapes(target, summary.free_axes))],
            "unroll": [
                _unrolling(None, None),
                *(_unrolling(count, 40 * count + 300) for count in (1, 2, 4, 8, 16, 32, 64, 128)),
                *(_unrolling(None, threshold) for threshold in (1000, 4000)),
                _FULL_UNROLLING,
            ],
            "passes": [{"passes": pipeline} for pipeline in STARTS],
            "codegen_level": [{"codegen_level": level} for level in (TOP_LEVEL, 1)],
            "bounds": self.bounds,
            "layouts": [{"layouts": layouts} for layouts in ((), *traits.layouts.choices)],
            "mlir": [{"mlir": pipeline} for pipeline in ("", *traits.mlir_pipelines)],
            "fusion": [{"fusion": fusion} for fusion in fusions],
            **{name: [{"options": {name: None}}, {"options": {name: value}}] for name, value in _SWITCHES.items()},
        }
        self.choices = {name: values for name, values in choices.items() if len(values) > 1 and self.llvm}

    def recipe(self, picks: Mapping[str, int]) -> Recipe:
        recipe = self.llvm or self.vendor
        for name, index in picks.items():
            recipe = changed(recipe, self.choices[name][index])
        return recipe

    def fits(self, recipe: Recipe) -> bool:
        """Whether the recipe's shape divides the most telling launch."""
        launch = self._target.samples[0].recording.launch
        return bool(launched_grid(launch.grid, launch.block, recipe.reshape, recipe.coarsen))

    def rebounded(self, recipe: Recipe) -> list[Recipe]:
        """A recipe with each of the launch bounds that suit the block it is launched with."""
        return [changed(recipe, bounds) for bounds in _bounds(recipe.launched_block or self._target.block)]

    def picks(self, recipe: Recipe) -> dict[str, int]:
        """The choices nearest to a recipe."""
        return {
            name: next((index for index, value in enumerate(values) if changed(recipe, value) == recipe), 0)
            for name, values in self.choices.items()
        }

    def starts(self) -> Iterator[Recipe]:
        """Recipes that often win, the likeliest first."""
        vendor = [changed(self.vendor, bounds) for bounds in self.bounds if not bounds.get("max_registers")]
        for recipes in itertools.zip_longest(self._llvm_starts(), self._restructured_starts(), vendor):
            yield from filter(None, recipes)

    def _restructured_starts(self) -> Iterator[Recipe]:
        """Each shared layout and each MLIR pipeline, with the facts that most often win."""
        likeliest = list(itertools.islice(self._llvm_starts(), 2))
        for layouts in self.choices.get("layouts", [])[1:]:
            yield from (changed(recipe, layouts) for recipe in likeliest)
        for pipeline in self.choices.get("mlir", [])[1:]:
            yield changed(likeliest[0], pipeline)

    def _llvm_starts(self) -> Iterator[Recipe]:
        if not self.llvm:
            return
        general = self.recipe({name: 1 for name in ("no_alias",) if name in self.choices})
        aligned = self.recipe({name: 1 for name in ("no_alias", "aligned") if name in self.choices})
        knowledge = self.choices.get("scalars", [{}])
        informed = changed(aligned, knowledge[-1])
        ranged = changed(aligned, next((value for value in knowledge if value.get("ranges")), {}))
        yield from (informed, general, ranged)
        yield from (changed(recipe, _FULL_UNROLLING) for recipe in (informed, general))
        roomy = {"min_blocks": 1} if len(self.bounds) > 1 else {}
        for count in (16, 32, 8, 64):
            for recipe in (informed, general, ranged):
                yield changed(recipe, {**_unrolling(count, 40 * count + 300), **roomy})
        for bounds in self.bounds[1:]:
            if bounds.get("min_blocks"):
                yield changed(informed, bounds)
        for factors in self.choices.get("coarsen", [])[1:]:
            yield changed(informed, factors)
        for shape in self.choices.get("shape", [])[1:]:
            yield changed(informed, {**shape, **_unrolling(32, 40 * 32 + 300), **roomy})


def plain_recipe(target: Target, fusion: Fusion) -> Recipe:
    return Recipe(route="llvm", block=target.block, passes=DEFAULT_PASSES, fusion=fusion)


def _bounds(block: Dim3) -> list[dict[str, Any]]:
    """One value for each register limit that a count of resident blocks gives, and a few limits between."""
    threads = -(-math.prod(block) // 32) * 32
    counts = range(1, min(32, _THREADS_PER_MULTIPROCESSOR // threads) + 1)
    by_limit = {
        min(255, _REGISTERS_PER_MULTIPROCESSOR // (threads * count) // 8 * 8): count for count in reversed(counts)
    }
    return [
        {"min_blocks": None, "max_registers": None},
        *({"min_blocks": count, "max_registers": None} for count in sorted(by_limit.values())),
        *(
            {"min_blocks": None, "max_registers": limit}
            for limit in (32, 40, 48, 64, 96, 128)
            if limit <= max(by_limit)
        ),
    ]


def _knowledge(target: Target, traits: Traits) -> list[dict[str, Any]]:
    """From nothing, through what holds for many sizes, to all that is equal in every recording."""
    launches = [sample.recording.launch for sample in target.samples]
    scalars, ranges = [], []
    for argument in traits.summary.integers:
        values = {launch.integer(argument.slot, argument.size, signed=True) for launch in launches}
        if len(values) == 1:
            scalars.append(FixedInteger(**dict(argument), value=min(values)))
        if argument.size >= 4 and min(values) > 0 and max(values) <= SMALL_LIMIT:
            fields = {"least": 1, "greatest": SMALL_LIMIT, "multiple": math.gcd(_MAX_MULTIPLE, *values)}
            ranges.append(IntegerRange.model_validate({**dict(argument), **fields}))
    grid = launches[0].grid if len({launch.grid for launch in launches}) == 1 else None
    levels = [((), (), None), ((), tuple(ranges), None), (tuple(scalars), (), None), (tuple(scalars), (), grid)]
    return [dict(zip(("scalars", "ranges", "grid"), level, strict=True)) for level in dict.fromkeys(levels)]


def _coarsenings(free_axes: str) -> list[Dim3]:
    factors = ([1, 2, 4, 8] if axis in free_axes else [1] for axis in AXES)
    return [(x, y, z) for x, y, z in itertools.product(*factors) if 1 < x * y * z <= 8]


def _shapes(target: Target, free_axes: str) -> list[Dim3]:
    """Other block shapes that divide the most telling launch."""
    launch, sizes = target.samples[0].recording.launch, [1 << power for power in range(11)]
    extents = [sizes if axis in free_axes else [old] for axis, old in zip(AXES, target.block, strict=True)]
    shapes = [
        (x, y, z)
        for x, y, z in itertools.product(*extents)
        if (x, y, z) != target.block
        and 8 <= x * y * z <= MAX_BLOCK_THREADS
        and z <= MAX_BLOCK_DEPTH
        and (x * y * z >= 64 or len(free_axes) == 1)
        and launched_grid(launch.grid, launch.block, (x, y, z), None)
    ]
    return sorted(shapes, key=lambda shape: abs(math.log2(shape[0] / 32)) + abs(math.log2(math.prod(shape) / 256)))
