"""The search's own figures, on a GPU: python -m benchmarks.search [seeds|start|suite|skills ...] [--projects F]

`seeds` takes the outside programs of --projects. `skills` takes the suite, which the starter skills must not have seen.
"""

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks import projects
from benchmarks.projects import Project
from benchmarks.results import FOLDER, PROGRAMS, load_rows, save_rows, stamp
from benchmarks.search.figures import LONG_BUDGET, summarise, trials_to_goal
from benchmarks.speed import WRAPPERS, Batch
from benchmarks.starter_skills import teachers_among
from passsearch.errors import PassSearchError
from passsearch.evaluate.targets import Target, find_targets, of_hot_kernels
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Manifest
from passsearch.replay.probe import find_gpu, has_gpu

TUNE = (sys.executable, "-m", "passsearch", "tune")
_MIN_SHARE = 0.01
_MANY_KERNELS = Project("many_kernels", "start", PROGRAMS, "$NVCC -O3 -arch=$ARCH many_kernels.cu -o app", "app")


def prepared(chosen: Sequence[Project], work: Path) -> Batch:
    shutil.rmtree(work, ignore_errors=True)
    batch = Batch(chosen, work, f"sm_{find_gpu().capability}")
    batch.build("plain", **WRAPPERS)
    batch.record()
    return batch


def search(batch: Batch, seconds: float, seed: int = 0, uses_skills: bool = False) -> dict[str, Any]:
    """The command itself, from no trials and no manifest, timed from outside."""
    trials, manifest, library = batch.workspace.trials, batch.manifest("ours"), batch.work / "skills.json"
    for path in (*trials.glob("*"), manifest, library):
        path.unlink(missing_ok=True)
    least = _MIN_SHARE / len(batch.projects)
    command = [*TUNE, "--budget", f"{seconds}s", "--min-share", str(least), "--manifest", str(manifest)]
    settings = {"PASSSEARCH_SKILLS": str(library) if uses_skills else "off", "PASSSEARCH_SEED": str(seed)}
    started, first = time.monotonic(), None
    with subprocess.Popen(command, cwd=batch.workspace.root, env={**os.environ, **settings}) as tuning:
        while first is None:
            has_ended = tuning.poll() is not None
            first = time.monotonic() - started if has_ended or any(trials.glob("*.jsonl")) else None
            with contextlib.suppress(subprocess.TimeoutExpired):
                tuning.wait(0.05)
    wall = time.monotonic() - started
    if tuning.returncode or not any(trials.glob("*.jsonl")):
        raise PassSearchError(f"the search in {batch.workspace.root} failed, or tried nothing.")
    targets = of_hot_kernels(find_targets(Inventory(batch.workspace), None), least)
    tables, entries = {target.key: batch.trials(target) for target in targets}, Manifest.load(manifest)
    return {
        "budget": seconds,
        "wall_seconds": round(wall, 1),
        "first_trial_seconds": round(first, 1),
        "candidates": sum(len({trial.cubin for trial in table if trial.microseconds}) for table in tables.values()),
        "speedups": {project.name: _speedup(project, targets, entries, batch) for project in batch.projects},
        "scores": {key: [trial.score for trial in table] for key, table in tables.items()},
    }


def _speedup(project: Project, targets: Sequence[Target], manifest: Manifest, batch: Batch) -> float:
    """By its kernels' confirmed replays. Each program of a batch has an equal share."""
    saved = 0.0
    for target in (target for target in targets if target.kernel.identity.unit.startswith(f"{project.name}/")):
        entry = manifest.entry_for(target.kernel.identity)
        own = (v.evidence.speedup or 1 for v in (entry.variants if entry else ()) if v.guard.block == target.block)
        saved += target.share * len(batch.projects) * (1 - 1 / next(own, 1))
    return round(1 / (1 - saved), 3)


def measure(
    what: str, outside: Sequence[Project], work: Path, seconds: float, seeds: range, known: Path | None
) -> dict[str, Any]:
    chosen = {"start": [_MANY_KERNELS], "seeds": outside}.get(what, projects.suite())
    batch, budget = prepared(chosen, work), LONG_BUDGET if what == "start" else seconds * len(chosen)
    runs = [search(batch, budget, seed) for seed in (seeds if what in ("seeds", "skills") else [0])]
    row: dict[str, Any] = {}
    if what == "seeds":
        row["best_known"] = {n: r["replay_speedup"] for n, r in load_rows(known).items()} if known else {}
    elif what == "skills":
        arms = {"without": runs, "with": [search(batch, budget, seed, uses_skills=True) for seed in seeds]}
        row["trials"] = trials_to_goal({name: [run["scores"] for run in arm] for name, arm in arms.items()})
        row["speedups_with"] = [run["speedups"] for run in arms["with"]]
    return {**stamp(), **row, "runs": [{k: v for k, v in run.items() if k != "scores"} for run in runs]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="*", help="Default: start and suite, and with --projects seeds too.")
    parser.add_argument("--projects", type=Path, help="A JSON file of outside projects, as for benchmarks.speed.")
    parser.add_argument("--best-known", type=Path, help="Results of benchmarks.speed for those projects.")
    parser.add_argument("--seconds", type=float, default=8, help="The budget for each program.")
    parser.add_argument("--seeds", type=int, default=3, help="For seeds, and for each side of skills.")
    parser.add_argument("--work", type=Path, default=Path("build/search"))
    parser.add_argument("--results", type=Path, default=FOLDER / "search.json")
    arguments = parser.parse_args()
    outside = projects.outside(arguments.projects.absolute()) if arguments.projects else []
    usual = ["start", "suite", *(["seeds"] if outside else [])]
    if not set(arguments.what) <= {*usual, "skills"}:
        parser.error("name start, suite or skills; or, with --projects, seeds")
    if "skills" in arguments.what and (seen := teachers_among(project.name for project in projects.suite())):
        parser.error(f"the starter skills have seen {seen[0]}; teach them on others with benchmarks.starter_skills")
    if not has_gpu():
        parser.error("these figures need a GPU")
    for what in arguments.what or usual:
        work = arguments.work.absolute() / what
        row = measure(what, outside, work, arguments.seconds, range(arguments.seeds), arguments.best_known)
        rows = {**load_rows(arguments.results), what: row}
        save_rows(arguments.results, rows, summarise(rows))
        print(what, summarise(rows), flush=True)


if __name__ == "__main__":
    main()
