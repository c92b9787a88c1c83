"""Recipes and guards as sentences."""

import math
from collections.abc import Iterable, Sequence

from passsearch.formats.document import Dim3
from passsearch.formats.guard import ALIGNMENT, Argument, FixedInteger, Guard, IntegerRange
from passsearch.formats.recipe import DEFAULT_PASSES, TOP_LEVEL, Recipe
from passsearch.report.layout_words import layout_sentence

_FUSIONS = {
    "free": "Lets LLVM choose which multiplies and adds to fuse, which changes rounding.",
    "reassociate": "Lets LLVM reorder floating-point arithmetic, which changes rounding.",
}


def shape(extents: Dim3) -> str:
    return "\N{MULTIPLICATION SIGN}".join(map(str, extents))


def recipe_sentences(recipe: Recipe) -> list[str]:
    sentences = [_route(recipe)]
    if recipe.mlir:
        sentences.append(f"Runs MLIR's {_listed(recipe.mlir.split(','))} first.")
    sentences += map(layout_sentence, recipe.layouts)
    if recipe.no_alias:
        sentences.append("Takes the pointer arguments not to overlap, so that values can stay in registers.")
    if recipe.aligned:
        sentences.append(f"Takes the pointers to be {ALIGNMENT}-byte aligned, which allows wider loads and stores.")
    if launch := recipe.launch:
        shared = f", with {launch.shared_bytes} bytes of dynamic shared memory" if launch.shared_bytes else ""
        sentences.append(f"Runs as a grid of {shape(launch.grid)} with blocks of {shape(launch.block)}{shared}.")
    elif sizes := [*map(_fixed, recipe.scalars), *map(_ranged, recipe.ranges)]:
        sentences.append(f"Knows that {_listed(sizes)}.")
    if recipe.block:
        grid = f", in a grid of {shape(recipe.grid)}" if recipe.grid else ""
        purpose = "Stands in for" if recipe.launch else "Is compiled for"
        sentences.append(f"{purpose} launches with blocks of {shape(recipe.block)}{grid}.")
    if recipe.reshape:
        sentences.append(f"Runs the same threads in blocks of {shape(recipe.reshape)}.")
    if recipe.coarsen:
        sentences.append(f"Gives each block the work of {math.prod(recipe.coarsen)} ({shape(recipe.coarsen)}).")
    options = dict(recipe.options)
    if (count := options.pop("unroll-count", None)) is not None:
        sentences.append(f"Unrolls loops {count} times." if count > 1 else "Does not unroll loops.")
    if options:
        sentences.append(f"Sets LLVM's {_listed([f'{name} to {value}' for name, value in options.items()])}.")
    if recipe.codegen_level != TOP_LEVEL:
        sentences.append(f"Generates code at level {recipe.codegen_level} of {TOP_LEVEL}.")
    if recipe.is_inexact:
        sentences.append(_FUSIONS[recipe.fusion])
    if recipe.min_blocks == 1:
        sentences.append("Lets one block take all of a multiprocessor's registers.")
    elif recipe.min_blocks:
        sentences.append(f"Limits registers so that {recipe.min_blocks} blocks fit on a multiprocessor.")
    if recipe.max_registers:
        sentences.append(f"Limits each thread to {recipe.max_registers} registers.")
    return sentences


def guard_conditions(guard: Guard, arch: str) -> list[str]:
    """All must hold for the variant to run."""
    conditions = [f"the GPU is {arch}, and the launch is an ordinary one"]
    if guard.block:
        conditions.append(f"the block is {shape(guard.block)}")
    if guard.grid:
        conditions.append(f"the grid is {shape(guard.grid)}")
    elif guard.reshape or guard.coarsen:
        conditions.append("the new shape divides the launch")
    conditions += [*map(_fixed, guard.scalars), *map(_ranged, guard.ranges)]
    if guard.aligned:
        verb = "is" if len(guard.aligned) == 1 else "are"
        conditions.append(f"{_arguments(guard.aligned)} {verb} {ALIGNMENT}-byte aligned")
    written = [pointer for pointer in guard.disjoint if pointer.written]
    if written and len(guard.disjoint) > 1:
        measure = "memory" if all(pointer.extent for pointer in guard.disjoint) else "an allocation"
        conditions.append(f"no other pointer shares {measure} with {_arguments(written, 'or')}, which it writes to")
    if guard.keeps_occupancy:
        conditions.append("as many of its blocks can be resident as of the original's")
    return conditions


def _route(recipe: Recipe) -> str:
    if recipe.route == "source":
        values = _listed([f"{name} = {value}" for name, value in recipe.parameters.items()])
        return f"Compiles the source again with the project's own compiler, with {values}."
    if recipe.route == "vendor":
        return "Keeps the PTX of the project's own compiler."
    if recipe.passes == DEFAULT_PASSES:
        return "Compiles with LLVM's standard -O3 passes."
    return f"Compiles with LLVM, running {recipe.passes.replace(',', ', ') or 'no passes'}."


def _listed(items: Sequence[str], conjunction: str = "and") -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} {conjunction} {items[-1]}"


def _arguments(arguments: Iterable[Argument], conjunction: str = "and") -> str:
    places = [f"{a.parameter + 1}" + (f" (at byte {a.offset})" if a.offset else "") for a in arguments]
    return f"argument{'s' * (len(places) > 1 and conjunction == 'and')} {_listed(places, conjunction)}"


def _fixed(scalar: FixedInteger) -> str:
    return f"{_arguments([scalar])} is {scalar.value}"


def _ranged(known: IntegerRange) -> str:
    is_open = known.greatest == (1 << 8 * known.size - 1) - 1
    span = f"at least {known.least}" if is_open else f"from {known.least} to {known.greatest}"
    return f"{_arguments([known])} is {span}" + (f" and a multiple of {known.multiple}" if known.multiple > 1 else "")
