"""Teaches the starter library from tuned programs, on a GPU: python -m benchmarks.starter_skills WORK...

Each WORK is a folder that benchmarks.speed has left. Leave out the suite, on which the library is judged.
"""

import argparse
import contextlib
import os
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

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
from passsearch.skills import library

_KERNELS_AT_ONCE = 6


def teachers_among(programs: Iterable[str]) -> list[str]:
    """The programs that a starter skill was verified on."""
    seen = {found.unit.partition("/")[0] for skill in Library.load(library.STARTER).skills for found in skill.verified}
    return [program for program in programs if program in seen]


def teach(inventory: Inventory, manifest: Manifest, executor: ExecutorFactory) -> None:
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


def replace_starter(tuned: Iterable[tuple[Inventory, Manifest]], executor: ExecutorFactory = GpuExecutor) -> int:
    """Returns the count of skills. The old ones stay unless all teaching ends, with something learned."""
    with tempfile.TemporaryDirectory() as scratch:
        Library(skills=()).save(path := Path(scratch, "skills.json"))
        # Neither the old starter skills nor the user's own may find their way into the new ones.
        with (
            mock.patch.object(library, "STARTER", Path(scratch, "absent.json")),
            mock.patch.dict(os.environ, PASSSEARCH_SKILLS=str(path)),
        ):
            for inventory, manifest in tuned:
                teach(inventory, manifest, executor)
        learned = Library.load(path)
    if not learned.skills:
        raise PassSearchError("no winner taught a skill, so the starter library stays as it is")
    learned.save(library.STARTER)
    return len(learned.skills)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, nargs="+")
    batches = [Batch((), work.absolute(), "") for work in parser.parse_args().work]
    tuned = [(Inventory(batch.workspace), Manifest.load(batch.manifest("ours"))) for batch in batches]
    print(f"Skills in {library.STARTER}: {replace_starter(tuned)}")


if __name__ == "__main__":
    main()
