"""Trains the performance model on a workspace's trials. It compiles them again, and needs no GPU."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from passsearch.errors import PassSearchError, warn
from passsearch.evaluate.appraisal import Appraiser
from passsearch.evaluate.builder import Builder
from passsearch.evaluate.targets import Target, find_targets, telling_sample
from passsearch.formats.inventory import Inventory
from passsearch.formats.recording import memory_store
from passsearch.formats.results.trials import Trial, TrialStore
from passsearch.model.features import Features
from passsearch.model.training_set import TimingTable, TrainingSet
from passsearch.processes import DEFAULT_SECONDS

_FEWEST_CANDIDATES = 10


def own_trials(inventory: Inventory, gpu: str | None) -> TrainingSet:
    """`gpu` names the GPU that timed them, where the recordings leave a doubt."""
    names = {gpu} if gpu else {profile.gpu for profile in inventory.profiles if profile.gpu}
    targets = find_targets(inventory, None)
    if len(names) != 1 or len({target.kernel.identity.arch for target in targets}) > 1:
        raise PassSearchError(
            "a model is for one kind of GPU, and this workspace does not show which. "
            "Train in a workspace of one architecture, and name its GPU with --gpu."
        )
    if not (tables := tuple(_tables(inventory, targets))):
        raise PassSearchError(f"no kernel has {_FEWEST_CANDIDATES} timed candidates. Run `passsearch tune` on a GPU.")
    return TrainingSet(gpu=names.pop(), tables=tables)


def joined(sets: Sequence[TrainingSet]) -> TrainingSet:
    """Those of the first one's GPU. Of two tables for one kernel, the earlier stays."""
    kept = [found for found in sets if found.gpu == sets[0].gpu]
    tables = {(table.program, table.kernel): table for found in reversed(kept) for table in found.tables}
    return sets[0].replace(tables=tuple(tables.values()))


def _tables(inventory: Inventory, targets: Sequence[Target]) -> Iterator[TimingTable]:
    workspace, cores = inventory.workspace, len(os.sched_getaffinity(0))
    builder = Builder(workspace, [target.kernel for target in targets], inventory.captures, cores)
    appraiser = Appraiser(memory_store(workspace).get)

    def described(target: Target, trial: Trial) -> Features:
        built = builder.build(target.kernel.identity.key, trial.recipe, DEFAULT_SECONDS)
        # Under another toolchain, the recipe may no longer give the code that was timed.
        if isinstance(built, Trial) or built.code != trial.cubin:
            return {}
        return appraiser.appraise(built, telling_sample(target)).features

    with contextlib.closing(builder), ThreadPoolExecutor(cores) as pool:
        for target in targets:
            if len(trials := _distinct_trials(inventory, target)) < _FEWEST_CANDIDATES:
                continue
            pairs = zip(pool.map(partial(described, target), trials), trials, strict=True)
            timed = [(found, trial.microseconds) for found, trial in pairs if found and trial.microseconds]
            name, baseline = target.kernel.code.name, (trials[0].microseconds or 0) * trials[0].score
            if len(timed) < _FEWEST_CANDIDATES:
                warn(f"{name} is left out: its trials now compile to other code, or cannot be sampled.")
                continue
            block = "x".join(map(str, target.block))
            yield TimingTable.of(f"{target.kernel.identity.unit}, block {block}", name, round(baseline, 3), timed)


def _distinct_trials(inventory: Inventory, target: Target) -> list[Trial]:
    """From the latest store alone, since times from other recordings or GPUs do not compare."""
    stores = sorted(inventory.workspace.trials.glob(f"{target.key}.*.jsonl"), key=lambda path: path.stat().st_mtime_ns)
    distinct: dict[str, Trial] = {}
    for trial in (trial for path in stores[-1:] for trial in TrialStore(path) if trial.score):
        distinct.setdefault(trial.cubin, trial)
    return list(distinct.values())
