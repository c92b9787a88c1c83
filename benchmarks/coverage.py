"""How many of a recorded project's kernels take the LLVM route, and how many recordings replay.

Run it in a project after `passsearch record`: python -m benchmarks.coverage NAME
"""

import argparse
import contextlib
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.results import FOLDER, load_rows, save_rows, stamp
from passsearch.evaluate.builder import Builder, Built
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.recipe import DEFAULT_PASSES, EXACT_FUSIONS, Recipe
from passsearch.replay.executor import Baseline, Case
from passsearch.replay.gpu_executor import GpuExecutor
from passsearch.report.terminal import short_name
from passsearch.workspace import Workspace

# A few roundings of a float. Integers must be equal.
RTOL = 1e-6
AGREEING = ("bit-exact", "within tolerance")
REPLAYING = ("ok", "writes-nothing", "unstable")


def best_verdict(executor: GpuExecutor, cases: list[tuple[Case, Baseline]], builds: list[Any]) -> tuple[str, str]:
    """The best verdict of any fusion mode, over all of a kernel's recordings."""
    if not cases or any(baseline.status not in REPLAYING for _, baseline in cases):
        return "no baseline", ""
    verdict = "does not compile", ""
    for built in builds:
        if not isinstance(built, Built):
            verdict = verdict if verdict[1] else (verdict[0], built.detail)
            continue
        outcomes = [executor.evaluate(case, built.candidate, RTOL, 0) for case, _ in cases]
        failed = next((outcome for outcome in outcomes if outcome.status != "ok"), None)
        error = max(outcome.error for outcome in outcomes)
        if not failed and not error:
            return "bit-exact", built.recipe.fusion
        if not failed:
            verdict = "within tolerance", f"{error:.1e}"
        elif verdict[0] not in AGREEING:
            verdict = "disagrees", f"{failed.status}, error {failed.error:.1e}"
    return verdict


def measure(workspace: Workspace) -> dict[str, Any]:
    inventory = Inventory(workspace)
    launched = [kernel for kernel in inventory.kernels if kernel.identity.key in inventory.time_shares]
    recordings = [recording for found in inventory.recordings.values() for recording in found.values()]
    threads, kernels, replays = len(os.sched_getaffinity(0)), [], Counter[str]()
    with (
        contextlib.closing(Builder(workspace, launched, inventory.captures, threads)) as builder,
        contextlib.closing(GpuExecutor(workspace, recordings)) as executor,
        ThreadPoolExecutor(threads) as pool,
    ):

        def build(kernel: Kernel) -> list[Any]:
            fusions = EXACT_FUSIONS if builder.traits(kernel.identity.key).summary.has_products else EXACT_FUSIONS[:1]
            recipes = (Recipe(route="llvm", passes=DEFAULT_PASSES, fusion=fusion) for fusion in fusions)
            return [builder.build(kernel.identity.key, recipe, 300) for recipe in recipes]

        for kernel, builds in zip(launched, pool.map(build, launched), strict=True):
            summary = builder.traits(kernel.identity.key).summary
            found = inventory.recordings.get(kernel.identity.key, {})
            cases = [Case(path.stem, recording, summary) for path, recording in found.items()]
            baselines = [executor.baseline(case) for case in cases]
            replays.update(baseline.status for baseline in baselines)
            verdict, detail = best_verdict(executor, list(zip(cases, baselines, strict=True)), builds)
            kernels.append({
                "kernel": summary.lambda_label or short_name(kernel.code.name),
                "share": round(inventory.time_shares[kernel.identity.key], 4),
                "replays": " ".join(baseline.status for baseline in baselines),
                "verdict": verdict,
                "detail": detail or " ".join(baseline.detail for baseline in baselines).strip(),
            })  # fmt: skip
    return {**stamp(), "verdicts": Counter(k["verdict"] for k in kernels), "replays": replays, "kernels": kernels}


def summarise(rows: dict[str, Any]) -> dict[str, Any]:
    verdicts, replays = (
        sum((Counter(row[key]) for row in rows.values()), Counter()) for key in ("verdicts", "replays")
    )
    return {
        "launched_kernels": verdicts.total(),
        "agreeing": sum(verdicts[name] for name in AGREEING),
        "bit_exact": verdicts["bit-exact"],
        "recordings": replays.total(),
        "replaying": sum(replays[name] for name in REPLAYING),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("--results", type=Path, default=FOLDER / "coverage.json")
    arguments = parser.parse_args()
    row = measure(Workspace.here())
    rows = {**load_rows(arguments.results), arguments.name: row}
    save_rows(arguments.results, rows, summarise(rows))
    print(arguments.name, dict(row["verdicts"]), dict(row["replays"]))


if __name__ == "__main__":
    main()
