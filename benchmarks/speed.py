"""Tunes programs and times their release builds beside their peers: python -m benchmarks.speed [NAME...]"""

import argparse
import contextlib
import gzip
import json
import os
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import projects
from benchmarks.named_groups import convolution_programs, layout_programs, mlir_programs, structure_programs
from benchmarks.peers import kernel_tuner_peer
from benchmarks.peers.fixed_recipes import Bench
from benchmarks.projects import Project
from benchmarks.results import FOLDER, load_rows, save_rows, stamp
from passsearch.evaluate.statistics import MIN_SPEEDUP
from passsearch.evaluate.targets import Target, find_targets, of_hot_kernels
from passsearch.formats.inventory import Inventory, load_folder
from passsearch.formats.manifest import Manifest
from passsearch.formats.results.profile import Profile
from passsearch.formats.results.trials import Trial, TrialStore
from passsearch.formats.results.verdict import Verdict
from passsearch.record.application import Application
from passsearch.record.session import record
from passsearch.record.settings import RecordOptions
from passsearch.replay.probe import find_gpu
from passsearch.report.live import LiveProgress
from passsearch.report.terminal import short_name
from passsearch.search.tuner import TuneOptions, tune
from passsearch.transforms.words import describe_recipe
from passsearch.workflow.verify import Comparison, Verification, verify
from passsearch.workspace import Workspace

_BUILT_PEERS = ("restrict", "clang", "mneme_space")
PEERS = (*_BUILT_PEERS, "kernel_tuner")
WRAPPERS = {"NVCC": "passsearch-nvcc", "LAUNCHER": "passsearch-cc"}
_MIN_SHARE = 0.01
_SMALL_GAIN = 1.1
# A row's figure for the same program from an earlier commit's search.
_BEFORE = "before"


class Batch:
    """Programs that are tuned in one search, each with an equal claim on it, so that Ray starts once."""

    def __init__(self, chosen: Sequence[Project], work: Path, arch: str) -> None:
        self.projects, self.work, self.arch = chosen, work, arch
        self.workspace = Workspace(work / "plain", work / "plain" / ".passsearch")

    def each(self, job: Callable[[Project], None]) -> None:
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(job, self.projects))

    def build(self, tree: str, **environment: str) -> None:
        self.each(lambda project: projects.build(project, self.work / tree, self.arch, **environment))

    def manifest(self, tree: str) -> Path:
        (self.work / tree).mkdir(parents=True, exist_ok=True)
        return self.work / tree / "passsearch.json"

    def release(self, tree: str) -> None:
        path = self.manifest(tree)
        Manifest.load(path).replace(root=".").save(path)
        self.build(tree, **WRAPPERS, PASSSEARCH_MANIFEST=str(path), PASSSEARCH_STRICT="1")

    def record(self) -> None:
        for path in self.workspace.profiles.glob("*.json"):
            path.unlink()
        for project in self.projects:
            with contextlib.chdir(self.work / "plain" / project.name):
                record(self.workspace, Application(project.command(self.work / "plain")), RecordOptions())
        for path, profile in load_folder(self.workspace.profiles, Profile).items():
            scale = 1e9 / sum(row.nanoseconds for row in profile.rows)
            profile.replace(
                rows=[row.replace(nanoseconds=round(scale * row.nanoseconds)) for row in profile.rows]
            ).save(path)

    def speedup(self, project: Project, tree: str) -> dict[str, Any] | None:
        """A small gain of ours is the median of three pairs of runs. A release with no entry is the plain build."""
        command = project.command(self.work / tree)
        if not os.path.exists(command[0]):
            return None
        plain = project.command(self.work / "plain")[0]
        compare = partial(verify, self.workspace, plain, Application(command), Comparison(ignore=project.ignore))
        with contextlib.chdir(self.work / tree / project.name):
            results = [compare()]
            is_untuned = tree == "ours" and not self._has_entry(project)
            if tree == "ours" and results[0].speedup < _SMALL_GAIN and not is_untuned:
                results += [compare(), compare()]
        mismatches = mismatches_of(results)
        figures = {
            "speedup": 1.0 if is_untuned else round(statistics.median(result.speedup for result in results), 3),
            "same_output": not mismatches,
        }
        return {**figures, "mismatch": mismatches[0]} if mismatches else figures

    def _has_entry(self, project: Project) -> bool:
        entries = Manifest.load(self.manifest("ours")).entries
        return any(entry.kernel.unit.startswith(f"{project.name}/") for entry in entries)

    def trials(self, target: Target) -> list[Trial]:
        return [trial for path in self.workspace.trials.glob(f"{target.key}.*.jsonl") for trial in TrialStore(path)]


def mismatches_of(results: Sequence[Verification]) -> list[str]:
    return [text for result in results for text in result.failures if not text.startswith("no variant ran")]


def measure(batch: Batch, seconds: float, with_peers: bool, results: Path, times_rebuild: bool = True) -> None:
    count = len(batch.projects)
    batch.build("plain", **WRAPPERS)
    batch.record()
    # The starter skills were learned on some of these programs, and would tell them their answers.
    options = TuneOptions(seconds=seconds * count, min_share=_MIN_SHARE / count, uses_skills=False)
    with LiveProgress() as progress:
        manifest = tune(batch.workspace, batch.manifest("ours"), options, progress)
    search = {"search_seconds": seconds, "programs_in_search": count}
    inventory = Inventory(batch.workspace)
    targets = of_hot_kernels(find_targets(inventory, None), options.min_share)
    kernels = {target.key: _kernel_row(batch, target, manifest) for target in targets}
    batch.release("ours")
    if with_peers:
        with contextlib.closing(Bench(inventory, targets)) as bench:
            bench.write_peer_manifest(batch.manifest("mneme_space"))
            summaries = {target.key: bench.summary(target) for target in targets}
        batch.release("mneme_space")
        batch.build("restrict", NVCC="nvcc", NVCC_PREPEND_FLAGS="--restrict")
        batch.each(lambda project: projects.build_with_clang(project, batch.work / "clang", batch.arch))
    for project in batch.projects:
        own = [target for target in targets if target.kernel.identity.unit.startswith(f"{project.name}/")]
        timed = {tree: batch.speedup(project, tree) for tree in ("ours", *(_BUILT_PEERS if with_peers else ()))}
        if with_peers and project.source and len(own) == 1:
            source = project.folder / project.source
            timed["kernel_tuner"] = kernel_tuner_peer.speedup(batch.workspace, source, own[0], summaries[own[0].key])
        row = {**stamp(), "group": project.group, "run": project.run, **search}
        rows = load_rows(results)
        row |= {key: kept for key, kept in rows.get(project.name, {}).items() if key == _BEFORE}
        row["replay_speedup"] = _replay_speedup([kernels[target.key] for target in own])
        row |= {tree: figures for tree, figures in timed.items() if figures}
        if times_rebuild and project.group == "xsbench":
            row["rebuild_seconds"] = projects.rebuild_seconds(
                project, batch.work / "ours", batch.arch, own[0].kernel.identity.unit
            )
        rows[project.name] = {**row, "kernels": [kernels[target.key] for target in own]}
        save_rows(results, rows, summarise(rows))
        _save_table(results.with_suffix("") / f"{project.name}.jsonl.gz", batch, own)
        print(project.name, timed, flush=True)


def _kernel_row(batch: Batch, target: Target, manifest: Manifest) -> dict[str, Any]:
    entry = manifest.entry_for(target.kernel.identity)
    verdict = Verdict.load(Verdict(kernel=target.kernel.identity).path_in(batch.workspace))
    return {
        "kernel": short_name(target.kernel.code.name),
        "share": round(target.share * len(batch.projects), 5),
        "candidates": len({trial.cubin for trial in batch.trials(target) if trial.microseconds}),
        "replay_speedup": entry.variants[0].evidence.speedup if entry else None,
        "replay_us": entry.variants[0].evidence.variant_us if entry else None,
        "recipe": describe_recipe(entry.variants[0].recipe) if entry else None,
        "contributions": verdict.contributions.get(entry.variants[0].recipe.key) if entry else None,
        "note": verdict.note,
    }


def _replay_speedup(kernels: Sequence[dict[str, Any]]) -> float:
    """What the program should gain, by its kernels' replays."""
    saved = sum(kernel["share"] * (1 - 1 / (kernel["replay_speedup"] or 1)) for kernel in kernels)
    return round(float(1 / (1 - saved)), 3)


def _save_table(path: Path, batch: Batch, targets: Sequence[Target]) -> None:
    """Every recipe with its time, for testing search strategies without a GPU."""
    path.parent.mkdir(exist_ok=True)
    lines = (
        json.dumps({"kernel": short_name(target.kernel.code.name), **trial.fields()}) + "\n"
        for target in targets
        for trial in batch.trials(target)
    )
    path.write_bytes(gzip.compress("".join(lines).encode(), mtime=0))


def summarise(rows: dict[str, Any]) -> dict[str, Any]:
    """Geometric means by group. A peer counts at its speed even where its output differs."""

    def mean(values: Sequence[float]) -> float:
        return round(statistics.geometric_mean(values), 3)

    groups = sorted({row["group"] for row in rows.values()})
    summary = {group: mean([r["ours"]["speedup"] for r in rows.values() if r["group"] == group]) for group in groups}
    summary["worst"] = min(row["ours"]["speedup"] for row in rows.values())
    if outside := [row for row in rows.values() if row["group"] == "open_set"]:
        gains = [row["ours"]["speedup"] for row in outside]
        summary["open_set_median"] = round(statistics.median(gains), 3)
        summary["open_set_no_gain"] = round(sum(gain < MIN_SPEEDUP for gain in gains) / len(gains), 3)
        if all(_BEFORE in row for row in outside):
            summary["open_set_before"] = mean([row[_BEFORE]["speedup"] for row in outside])
    if own := [row for row in rows.values() if row["group"] in ("plain", "careful")]:
        best_peers = [max([1.0, *(row.get(peer, {}).get("speedup", 1.0) for peer in PEERS)]) for row in own]
        summary["vs_best_peer"] = mean(
            [row["ours"]["speedup"] / peer for row, peer in zip(own, best_peers, strict=True)]
        )
        candidates = sum(kernel["candidates"] for row in own for kernel in row["kernels"])
        summary["trials_per_second"] = round(candidates / sum(row["search_seconds"] for row in own), 1)
    for row in (row for row in rows.values() if "rebuild_seconds" in row):
        candidates = sum(kernel["candidates"] for kernel in row["kernels"])
        # Against the whole search, the part of the other programs in its batch included.
        seconds = row["search_seconds"] * row["programs_in_search"]
        summary["vs_rebuild"] = round(row["rebuild_seconds"] * candidates / seconds, 1)
    return summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="Programs or groups. Default: the suite, or all of --projects.")
    parser.add_argument("--projects", type=Path, help="A JSON file of outside projects, in place of the suite.")
    parser.add_argument("--seconds", type=float, default=15, help="Search time for each program.")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--clang-only", metavar="ARCH", help="Only build the clang peers, to copy to a GPU host.")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"))
    parser.add_argument("--results", type=Path, default=FOLDER / "h100.json")
    arguments = parser.parse_args()
    known = projects.outside(arguments.projects.absolute()) if arguments.projects else projects.suite()
    # These groups run only when they are named.
    if arguments.names:
        known = [*mlir_programs(), *known, *layout_programs(), *structure_programs(), *convolution_programs()]
    chosen = [p for p in known if not arguments.names or {p.name, p.group} & set(arguments.names)]
    work = arguments.work.absolute()
    arguments.results.parent.mkdir(parents=True, exist_ok=True)
    if not chosen:
        parser.error(f"no such program; there are {', '.join(project.name for project in known)}")
    if arguments.clang_only:
        Batch(chosen, work, "").each(lambda p: projects.build_with_clang(p, work / "clang", arguments.clang_only))
        return
    # A row from this commit and GPU is finished; within a batch, the search resumes from its trials.
    finished = {name for name, row in load_rows(arguments.results).items() if stamp().items() <= row.items()}
    if pending := [project for project in chosen if project.name not in finished]:
        batch = Batch(pending, work, f"sm_{find_gpu().capability}")
        measure(batch, arguments.seconds, not arguments.no_peers, arguments.results.absolute())


if __name__ == "__main__":
    main()
