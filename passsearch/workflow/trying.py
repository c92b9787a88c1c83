"""Checks and times a user's own recipes on a recorded kernel. It writes nothing."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass

from passsearch.compile.sandbox import Sandbox
from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.errors import DeclinedError, PassSearchError, UsageError
from passsearch.evaluate.builder import Builder
from passsearch.evaluate.evaluator import Evaluator
from passsearch.evaluate.local import local_executor, replaying
from passsearch.evaluate.predicted import CpuWorkers
from passsearch.evaluate.targets import Target, find_targets, telling_sample
from passsearch.evaluate.tolerances import with_tolerances
from passsearch.formats.inventory import Inventory
from passsearch.formats.kernel_names import short_name
from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Status
from passsearch.search.prediction import predicting
from passsearch.workflow.pinning import with_best_layouts
from passsearch.workflow.recipe_options import RecipeOptions, recipes_for


@dataclass(frozen=True)
class Evaluation:
    """Times are absent unless the status is `ok`. With no GPU, they are the model's."""

    recipe: RecipeOptions
    status: Status
    detail: str
    microseconds: float | None
    speedup: float | None
    is_predicted: bool


def evaluate(inventory: Inventory, pattern: str, recipes: Sequence[RecipeOptions], rtol: float) -> list[Evaluation]:
    targets = with_tolerances(inventory, find_targets(inventory, pattern))
    if len(kernels := {target.kernel.identity for target in targets}) > 1:
        names = ", ".join(sorted(f"{short_name(kernel.name)} ({kernel.arch})" for kernel in kernels))
        raise UsageError(f"{pattern!r} matches several recorded kernels: {names}. Narrow it to one.")
    target, is_predicted = targets[0], not local_executor()
    with contextlib.ExitStack() as stack:
        try:
            chosen = _recipes(inventory, target, recipes)
            evaluator = (_predicting if is_predicted else _measuring)(stack, inventory, target, rtol)
        except DeclinedError as error:
            raise PassSearchError(f"{short_name(target.kernel.code.name)} cannot be evaluated: {error}.") from error
        trials = evaluator.try_thoroughly(chosen)
    return [
        Evaluation(options, t.status, t.detail, t.microseconds if t.score else None, t.score or None, is_predicted)
        for options, t in zip(recipes, trials, strict=True)
    ]


def _recipes(inventory: Inventory, target: Target, recipes: Sequence[RecipeOptions]) -> list[Recipe]:
    compiler = KernelCompiler(UnitCode.load(inventory.workspace, target.kernel.capture), target.kernel.code)
    launch, chosen = telling_sample(target).recording.launch, []
    with contextlib.closing(Sandbox()) as sandbox:
        for options in recipes:
            found = recipes_for(options, inventory, target.kernel, lambda: not compiler.llvm_obstacle(sandbox))
            recipe = max(found, key=lambda recipe: (recipe.grid, recipe.block) == (launch.grid, launch.block))
            chosen.append(with_best_layouts(recipe, compiler, sandbox) if options.shared_layout else recipe)
    return chosen


def _measuring(stack: contextlib.ExitStack, inventory: Inventory, target: Target, rtol: float) -> Evaluator:
    builder = Builder(inventory.workspace, [target.kernel], inventory.captures, len(os.sched_getaffinity(0)))
    stack.callback(builder.close)
    return stack.enter_context(replaying(inventory.workspace, builder, target, rtol))


def _predicting(stack: contextlib.ExitStack, inventory: Inventory, target: Target, rtol: float) -> Evaluator:
    workers = stack.enter_context(contextlib.closing(CpuWorkers(inventory, [target])))
    return predicting(workers, target, rtol)[0]
