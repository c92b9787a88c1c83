"""Tries stored, model-written replies through evolve's file route: python -m benchmarks.evolution [NAME...]

No model is asked. A program's replies are in a folder of its name, with its nvcc command line in `command` if needed.
"""

import argparse
import contextlib
import os
import shlex
import statistics
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks import projects
from benchmarks.projects import Project
from benchmarks.results import FOLDER, load_rows, save_rows, stamp
from benchmarks.speed import Batch
from benchmarks.stored_tables import inherit_leaders
from passsearch.evaluate.targets import find_targets
from passsearch.evolve.account import print_node, print_result
from passsearch.evolve.endpoint.exchange import read_replies
from passsearch.evolve.evolution import Evolution, EvolveOptions
from passsearch.evolve.routes import run_files
from passsearch.evolve.source.patching import apply_result
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Manifest
from passsearch.replay.gpu_executor import GpuExecutor
from passsearch.replay.probe import find_gpu

REPLIES = Path(__file__).parent / "rewrites"


class TurnTakingExecutor(GpuExecutor):
    """Programs evolve side by side, but only one at a time runs on the GPU."""

    _turn = threading.Lock()

    def _call(self, seconds: float, method: str, *arguments: Any) -> Any:
        with contextlib.nullcontext() if method == "device" else self._turn:
            return super()._call(seconds, method, *arguments)


def _open(batch: Batch, project: Project, replies: Path, seconds: float) -> Evolution:
    inventory, named = Inventory(batch.workspace), replies / project.name / "command"
    own = [t for t in find_targets(inventory, None) if t.kernel.identity.unit.startswith(f"{project.name}/")]
    command = shlex.split(named.read_text()) if named.exists() else ()
    options = EvolveOptions(seconds=seconds, command=command, executor=TurnTakingExecutor)
    with contextlib.chdir(batch.workspace.root / project.name):
        return Evolution(inventory, [t for t in own if t.kernel == own[0].kernel], Manifest(), options, print_node)


def _row(batch: Batch, project: Project, evolution: Evolution) -> dict[str, Any]:
    """Its times are taken now, while nothing else runs."""
    result = evolution.conclude()
    print_result(evolution.folder, result)
    costs = [node.seconds for node in evolution.tree if node.parent and node.measurement]
    row: dict[str, Any] = {
        "replies": "stored, model-written",
        "fates": {node.name: node.fate for node in evolution.tree if node.parent},
        "candidate_seconds": round(statistics.median(costs), 2) if costs else None,
    }
    if result is None:
        return row
    apply_result(batch.workspace, evolution.folder)
    patched = replace(project, folder=batch.workspace.root / project.name)
    projects.build(patched, batch.work / "patched", batch.arch, NVCC="nvcc")
    return row | {
        "original_us": result.plain.baseline_us,
        "original_tuned_us": result.original_tuned and result.original_tuned.variant_us,
        "rewrite_us": result.plain.microseconds,
        "rewrite_tuned_us": result.variant and result.variant.evidence.variant_us,
        "gain_over_tuned": result.gain,
        "sanitizer": result.sanitizer,
        "patched_application": batch.speedup(project, "patched"),
    }


def measure(batch: Batch, replies: Path, seconds: float, results: Path) -> None:
    batch.build("plain", NVCC="passsearch-nvcc", LAUNCHER="passsearch-cc")
    batch.record()
    inherit_leaders(Inventory(batch.workspace))

    def evolve(project: Project, evolution: Evolution) -> None:
        evolution.ready()
        run_files(evolution, read_replies(replies / project.name, evolution.stem))

    with contextlib.ExitStack() as stack:
        evolutions = [stack.enter_context(_open(batch, project, replies, seconds)) for project in batch.projects]
        with ThreadPoolExecutor() as pool:
            list(pool.map(evolve, batch.projects, evolutions))
        for project, evolution in zip(batch.projects, evolutions, strict=True):
            row = {**stamp(), "search_seconds": seconds, **_row(batch, project, evolution)}
            save_rows(results, {**load_rows(results), project.name: row})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="Default: all that have replies.")
    parser.add_argument("--projects", type=Path, help="A JSON file of outside projects, in place of the suite.")
    parser.add_argument("--replies", type=Path, default=REPLIES)
    parser.add_argument("--seconds", type=float, default=10, help="Search time for each original and rewrite.")
    parser.add_argument("--work", type=Path, default=Path("build/evolution"))
    parser.add_argument("--results", type=Path, default=FOLDER / "evolution.json")
    arguments = parser.parse_args()
    known = projects.outside(arguments.projects.absolute()) if arguments.projects else projects.suite()
    answered = [project for project in known if (arguments.replies / project.name).is_dir()]
    if not (chosen := [project for project in answered if project.name in (arguments.names or [project.name])]):
        parser.error(f"no such program has replies in {arguments.replies}")
    batch = Batch(chosen, arguments.work.absolute(), f"sm_{find_gpu().capability}")
    os.environ["PASSSEARCH_SKILLS"] = str(batch.work / "skills.json")
    measure(batch, arguments.replies.absolute(), arguments.seconds, arguments.results.absolute())


if __name__ == "__main__":
    main()
