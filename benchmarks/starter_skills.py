"""Teaches the starter library from tuned programs, on a GPU: python -m benchmarks.starter_skills WORK...

Each WORK is a folder that benchmarks.speed has left. Leave out the suite, on which the library is judged.
"""

import argparse
import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.speed import Batch
from passsearch.errors import PassSearchError, warn
from passsearch.evaluate.builder import Builder
from passsearch.evaluate.measurer import ExecutorFactory, Measurer
from passsearch.evaluate.replayed import LocalWorkers
from passsearch.evaluate.targets import Target, find_targets
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Manifest
from passsearch.formats.skill import Library
from passsearch.replay.gpu_executor import GpuExecutor
from passsearch.search.campaign import open_campaign
from passsearch.search.learning import SkillLearning
from passsearch.skills.library import STARTER

_KERNELS_AT_ONCE = 6


def teachers_among(programs: Iterable[str]) -> list[str]:
    """The programs that a starter skill was verified on."""
    seen = {found.unit.partition("/")[0] for skill in Library.load(STARTER).skills for found in skill.verified}
    return [program for program in programs if program in seen]


def teach(inventory: Inventory, manifest: Manifest, executor: ExecutorFactory = GpuExecutor) -> None:
    """As `tune` would after its search: each winner is replayed whole, and without each of its parts."""
    workspace, learning = inventory.workspace, SkillLearning(inventory.workspace)
    targets = [target for target in find_targets(inventory, None) if manifest.entry_for(target.kernel.identity)]
    builder = Builder(workspace, [t.kernel for t in targets], inventory.captures, len(os.sched_getaffinity(0)))
    measurer = Measurer(workspace, targets, 0.0, executor)
    workers = LocalWorkers(builder, measurer)

    def learn(target: Target) -> None:
        try:
            campaign = open_campaign(workspace, workers, target, Manifest(), 0.0)
        except PassSearchError as error:
            warn(f"{target.kernel.code.name} teaches nothing: {error}")
        else:
            learning.brief(campaign)
            learning.learn([campaign], {}, manifest, workers)

    with contextlib.ExitStack() as stack:
        for part in (builder, measurer, workers):
            stack.callback(part.close)
        list(stack.enter_context(ThreadPoolExecutor(_KERNELS_AT_ONCE)).map(learn, targets))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, nargs="+")
    batches = [Batch((), work.absolute(), "") for work in parser.parse_args().work]
    tuned = [(Inventory(batch.workspace), Manifest.load(batch.manifest("ours"))) for batch in batches]
    STARTER.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        # The user's own library must not find its way into the package.
        learned = os.environ["PASSSEARCH_SKILLS"] = f"{scratch}/skills.json"
        for inventory, manifest in tuned:
            teach(inventory, manifest)
        shutil.copyfile(learned, STARTER)
    print(f"Skills in {STARTER}: {len(Library.load(STARTER).skills)}")


if __name__ == "__main__":
    main()
