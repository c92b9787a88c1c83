"""Times given recipes on passsearch's own evaluator: a peer's search space."""

import os
from collections.abc import Sequence
from pathlib import Path

from passsearch.analysis.summary import KernelSummary
from passsearch.evaluate.builder import Builder
from passsearch.evaluate.measurer import Measurer
from passsearch.evaluate.replayed import LocalWorkers, ReplayEvaluator
from passsearch.evaluate.targets import Target
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.manifest import Variant
from passsearch.formats.recipe import TOP_LEVEL
from passsearch.replay.gpu_executor import GpuExecutor
from passsearch.search.entries import write_entries
from passsearch.search.leaders import Leaders
from passsearch.search.space import Space, plain_recipes

# Mneme's default space is five -O levels, three code generation levels and block shapes, with no facts.
_LEVELS = ("O1", "O2", "O3", "Os", "Oz")
_COMPILE_SECONDS = 60


class Bench:
    def __init__(self, inventory: Inventory, targets: Sequence[Target]) -> None:
        self._inventory, kernels = inventory, [target.kernel for target in targets]
        self._builder = Builder(inventory.workspace, kernels, inventory.captures, len(os.sched_getaffinity(0)))
        self._measurer = Measurer(inventory.workspace, targets, 0.0, GpuExecutor)
        self._workers = LocalWorkers(self._builder, self._measurer)
        self._traits = {target.key: self._builder.traits(target.kernel.identity.key) for target in targets}
        self._targets = [target for target in targets if not self._evaluator(target).open().obstacle]

    def close(self) -> None:
        for part in (self._workers, self._measurer, self._builder):
            part.close()

    def summary(self, target: Target) -> KernelSummary:
        return self._traits[target.key].summary

    def write_peer_manifest(self, path: Path) -> None:
        variants: dict[Kernel, list[Variant]] = {}
        for target in self._targets:
            traits, evaluator = self._traits[target.key], self._evaluator(target)
            space = Space(target, traits, plain_recipes(target, traits)[:1])
            shaped = (space.recipe({topic: n}) for topic in space.sizes for n in range(space.sizes[topic]))
            shapes = dict.fromkeys((None, *(recipe.reshape for recipe in shaped)))
            recipes = [
                space.recipe({}).replace(passes=f"default<{level}>", codegen_level=codegen_level, reshape=shape)
                for level in _LEVELS
                for codegen_level in range(1, TOP_LEVEL + 1)
                for shape in (shapes if space.llvm else ())
            ]
            for trial in Leaders(evaluator.try_all(recipes)).best()[:1]:
                if isinstance(variant := evaluator.confirm(trial.recipe), Variant):
                    variants.setdefault(target.kernel, []).append(variant)
        path.unlink(missing_ok=True)
        write_entries(path, self._inventory, variants)

    def _evaluator(self, target: Target) -> ReplayEvaluator:
        return ReplayEvaluator(self._workers, target, self.summary(target), _COMPILE_SECONDS)
