"""Teaches the starter library from the suite, on a GPU: python -m benchmarks.starter_skills [--from-tables]"""

import argparse
import os
from pathlib import Path

from benchmarks import projects
from benchmarks.speed import Batch
from benchmarks.stored_tables import inherit_leaders
from passsearch.formats.inventory import Inventory
from passsearch.formats.skill import Library
from passsearch.replay.probe import find_gpu
from passsearch.report.live import LiveProgress
from passsearch.search.tuner import TuneOptions, tune
from passsearch.skills.library import STARTER, load_skills


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--from-tables", action="store_true", help="Start from the stored tables' winners.")
    parser.add_argument("--seconds", type=float, default=30, help="Search time for all programs together.")
    parser.add_argument("--work", type=Path, default=Path("build/starter"))
    parser.add_argument("--output", type=Path, default=STARTER)
    arguments = parser.parse_args()
    batch = Batch(projects.suite(), arguments.work.absolute(), f"sm_{find_gpu().capability}")
    # The user's own library must not find its way into the package.
    os.environ["PASSSEARCH_SKILLS"] = str(batch.work / "skills.json")
    if not Inventory(batch.workspace).recordings:
        batch.build("plain", NVCC="passsearch-nvcc")
        batch.record()
    if arguments.from_tables:
        inherit_leaders(Inventory(batch.workspace))
    with LiveProgress() as progress:
        tune(batch.workspace, batch.manifest("ours"), TuneOptions(seconds=arguments.seconds, min_share=0), progress)
    skills = [skill for _, skill in sorted(load_skills().items()) if not skill.retired]
    Library(skills=tuple(skills)).save(arguments.output)
    print(f"Skills in {arguments.output}: {len(skills)}")


if __name__ == "__main__":
    main()
