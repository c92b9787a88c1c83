"""Stand-ins for the steps that need a GPU, made of the real evaluator on a simulated executor."""

import contextlib

from passsearch.evaluate import local
from passsearch.evaluate.builder import Builder
from passsearch.evaluate.targets import find_targets
from passsearch.formats.recipe import DEFAULT_PASSES, Recipe
from passsearch.search.entries import write_entries
from tests.recordings import SimulatedExecutor


def attach_gpu(monkeypatch, executor=SimulatedExecutor):
    """With None, the host has no GPU."""
    monkeypatch.setattr(local, "has_gpu", lambda: bool(executor))
    monkeypatch.setattr(local, "GpuExecutor", executor)


def measure(project, pattern, rtol=0.0):
    """What a search would write if no-alias won."""
    inventory, variants = project.inventory, {}
    targets = find_targets(inventory, pattern)
    with contextlib.closing(Builder(project.workspace, [t.kernel for t in targets], inventory.captures, 1)) as builder:
        for target in targets:
            with local.replaying(project.workspace, builder, target, rtol) as evaluator:
                recipe = Recipe(route="llvm", passes=DEFAULT_PASSES, no_alias=True, block=target.block)
                variants[target.kernel] = [evaluator.confirm(recipe)]
    return write_entries(project.manifest, inventory, variants)
