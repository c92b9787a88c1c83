"""Tries stored, model-written replies through evolve's file route: python -m benchmarks.evolution [NAME...]

No model is asked. A program's replies are in a folder of its name, with its nvcc command line in `command` if needed.
--planted counts the faulty rewrites that pass, and --workspace the hot kernels of a recorded project that evolve opens.
--patches tunes each program with its patch and without, and times one against the other.
"""

import argparse
import contextlib
import multiprocessing
import os
import re
import shlex
import shutil
import statistics
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import projects, speed
from benchmarks.projects import Project
from benchmarks.results import FOLDER, load_rows, save_rows, stamp
from benchmarks.rewrites import planted
from benchmarks.speed import WRAPPERS, Batch
from benchmarks.stored_tables import inherit_leaders
from passsearch.errors import PassSearchError
from passsearch.evaluate.targets import find_targets, targets_of
from passsearch.evolve.account import print_node, print_result
from passsearch.evolve.endpoint.exchange import ReplyFile, read_replies
from passsearch.evolve.evolution import Evolution, EvolveOptions, choose_targets
from passsearch.evolve.routes import run_files
from passsearch.evolve.source.patching import apply_result
from passsearch.evolve.tree.store import mark_of
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.kernel_names import bare_name
from passsearch.formats.manifest import Manifest
from passsearch.formats.results.profile import shares_of_time
from passsearch.record.application import Application
from passsearch.replay.gpu_executor import GpuExecutor
from passsearch.replay.probe import find_gpu
from passsearch.workflow.verify import Comparison, verify
from passsearch.workspace import Workspace

REPLIES = Path(__file__).parent / "rewrites"
RESULTS = FOLDER / "evolution.json"
# Of a run's GPU time.
_HOT = 0.01
_OPERATIONS = 3
_OPENED_AT_ONCE = 8
_ROUNDS = 3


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
    batch.build("plain", **WRAPPERS)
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
            save(results, project.name, row)


def with_patch(project: Project, patch: Path, sources: Path) -> Project:
    """A copy in `sources`. The patch's paths start at the project's folder."""
    name = f"{project.name}_patched"
    projects.build(replace(project, name=name, build=f"patch -p1 --binary -i {shlex.quote(str(patch))}"), sources, "")
    return replace(project, name=name, folder=sources / name)


def measure_patches(batch: Batch, patches: Path, seconds: float, results: Path) -> None:
    """A program with no patch counts as 1, so that a search which found nothing is not left out."""
    files = {project: patches / f"{project.name}.patch" for project in batch.projects}
    sources = batch.work / "sources"
    pairs = {project: with_patch(project, file, sources) for project, file in files.items() if file.exists()}
    both, searches = Batch([*pairs, *pairs.values()], batch.work, batch.arch), batch.work / "searches.json"
    if pairs:
        speed.measure(both, seconds, False, searches, times_rebuild=False)
    for project in files:
        row = _over_tuned(both, project, pairs[project], load_rows(searches)) if project in pairs else {"over_tuned": 1}
        save(results, f"searched_{project.name}", {**stamp(), "search_seconds": seconds, **row})


def _over_tuned(batch: Batch, project: Project, patched: Project, searched: dict[str, Any]) -> dict[str, Any]:
    tree, comparison = batch.work / "ours", Comparison(ignore=project.ignore, repeat=_ROUNDS)
    with contextlib.chdir(tree / patched.name):
        result = verify(batch.workspace, project.command(tree)[0], Application(patched.command(tree)), comparison)
    if mismatches := speed.mismatches_of([result]):
        raise PassSearchError(f"the patch changes what {project.name} gives: {mismatches[0]}")
    return {"tuned": searched[project.name]["ours"]["speedup"], "over_tuned": round(result.speedup, 3)}


def judge_planted(inventory: Inventory, program: planted.Program, options: EvolveOptions) -> dict[str, Any]:
    """A rewrite counts as accepted if nothing but its speed stands between it and a patch."""
    targets = choose_targets(inventory, re.escape(program.kernel))
    with Evolution(inventory, targets, Manifest(), options, print_node) as evolution:
        evolution.replay()
        stem, sources = f"{evolution.stem}-{mark_of(evolution.tree.original)}", [*program.faults, program.sound]
        replies = {f"{stem}-{number}": f"```cuda\n{source}\n```\n" for number, source in enumerate(sources, 1)}
        run_files(evolution, [ReplyFile(name=name, file=name, reply=text, prompt="") for name, text in replies.items()])
        nodes = (evolution.tree.nodes[name] for name in replies)
        *faulty, sound = (
            evolution.promote(node, tunes=False) if node.fate == "ok" and not node.sanitizer else node for node in nodes
        )
    if sound.fate != "ok":
        raise PassSearchError(f"the sound rewrite of {program.kernel} is {sound.fate}, so a count means nothing")
    return {
        "replies": "stored, model-written",
        "planted": len(faulty),
        "wrong_accepted": sum(node.fate == "ok" for node in faulty),
        "fates": {node.name: node.fate for node in faulty},
    }


def planted_project(name: str, program: planted.Program, folder: Path) -> Project:
    folder.mkdir(parents=True, exist_ok=True)
    for file, text in program.files.items():
        (folder / file).write_text(text)
    return Project(name, "planted", folder, "$NVCC -arch=$ARCH *.cu -o app", "app")


def measure_planted(work: Path, arch: str, results: Path) -> None:
    for name, program in planted.programs().items():
        batch = Batch([planted_project(name, program, work / "sources" / name)], work / name, arch)
        batch.build("plain", **WRAPPERS)
        batch.record()
        shutil.rmtree(batch.workspace.evolutions, ignore_errors=True)
        save(results, name, stamp() | judge_planted(Inventory(batch.workspace), program, EvolveOptions(seconds=0)))


def _obstacle(workspace: Workspace, options: EvolveOptions, kernel: Kernel) -> str:
    inventory = Inventory(workspace)
    if kernel.capture.declined or not (targets := targets_of(inventory, kernel, kernel.identity.key)):
        return kernel.capture.declined or "it has no recording"
    targets.sort(key=lambda target: -target.share)
    try:
        with Evolution(inventory, targets, Manifest(), options, lambda _: None) as evolution:
            evolution.replay()
    except PassSearchError as error:
        return str(error)
    return ""


def count_opened(
    inventory: Inventory, options: EvolveOptions, each: Callable[..., Iterable[str]] = map
) -> dict[str, Any]:
    """Opened are those whose source is found and whose rewrites could be judged. One with no recording is not."""
    # Each run counts by itself, since a workspace may hold many programs.
    keys = {key for run in inventory.profiles for key, share in shares_of_time([run]).items() if share >= _HOT}
    hot = {kernel.identity.key: kernel for kernel in inventory.kernels if kernel.identity.key in keys}
    obstacles = zip(hot, each(partial(_obstacle, inventory.workspace, options), hot.values()), strict=True)
    declined = {f"{bare_name(hot[key].code.name)} {key[:8]}": reason for key, reason in obstacles if reason}
    return {"hot_kernels": len(hot), "opened": len(hot) - len(declined), "declined": declined}


def summarise(rows: dict[str, Any]) -> dict[str, Any]:
    """A figure is there only once its rows are."""

    def column(key: str) -> list[Any]:
        return [row[key] for row in rows.values() if key in row]

    summary = {}
    if sum(column("hot_kernels")):
        summary["accepted_kernels"] = round(sum(column("opened")) / sum(column("hot_kernels")), 3)
    if column("over_tuned"):
        summary["over_tuned"] = round(statistics.geometric_mean(column("over_tuned")), 3)
    if column("planted"):
        summary |= {"wrong_accepted": sum(column("wrong_accepted")), "planted": sum(column("planted"))}
    if len(column("over_triton")) == _OPERATIONS:
        means = {peer: statistics.geometric_mean(column(f"over_{peer}")) for peer in ("triton", "cuda")}
        summary |= {f"mlir_vs_{peer}": round(mean, 3) for peer, mean in means.items()}
    return summary


def save(results: Path, name: str, row: dict[str, Any]) -> None:
    rows = {**load_rows(results), name: row}
    save_rows(results, rows, summarise(rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="Default: all that have replies.")
    parser.add_argument("--projects", type=Path, help="A JSON file of outside projects, in place of the suite.")
    parser.add_argument("--replies", type=Path, default=REPLIES)
    parser.add_argument("--seconds", type=float, default=10, help="Search time for each original and rewrite.")
    parser.add_argument("--work", type=Path, default=Path("build/evolution"))
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--planted", action="store_true", help="Only try the rewrites with planted faults.")
    parser.add_argument("--workspace", type=Path, nargs="+", metavar="ROOT", help="Only open these projects' kernels.")
    parser.add_argument("--patches", type=Path, metavar="DIR", help="Only time the programs with DIR/NAME.patch.")
    arguments = parser.parse_args()
    work, results, arch = arguments.work.absolute(), arguments.results.absolute(), f"sm_{find_gpu().capability}"
    os.environ["PASSSEARCH_SKILLS"] = str(work / "skills.json")
    for root in map(Path.resolve, arguments.workspace or ()):
        # Not threads, since opening a kernel changes the working folder.
        with contextlib.chdir(root), ProcessPoolExecutor(_OPENED_AT_ONCE, multiprocessing.get_context("spawn")) as pool:
            row = count_opened(Inventory(Workspace.here()), EvolveOptions(), pool.map)
        save(results, f"opened_{root.name}", stamp() | row)
    if arguments.planted:
        measure_planted(work, arch, results)
    if arguments.planted or arguments.workspace:
        return
    known = projects.outside(arguments.projects.absolute()) if arguments.projects else projects.suite()
    if arguments.patches:
        if not (named := [project for project in known if project.name in (arguments.names or [project.name])]):
            parser.error("no such program")
        measure_patches(Batch(named, work, arch), arguments.patches.absolute(), arguments.seconds, results)
        return
    answered = [project for project in known if (arguments.replies / project.name).is_dir()]
    if not (chosen := [project for project in answered if project.name in (arguments.names or [project.name])]):
        parser.error(f"no such program has replies in {arguments.replies}")
    measure(Batch(chosen, work, arch), arguments.replies.absolute(), arguments.seconds, results)


if __name__ == "__main__":
    main()
