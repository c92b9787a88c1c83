"""Times pinned layouts, and sets the bank model beside Nsight Compute: python -m benchmarks.shared_layouts"""

import argparse
import contextlib
import csv
import math
import shutil
import statistics
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.named_groups import layout_programs
from benchmarks.results import FOLDER, save_rows, stamp
from benchmarks.speed import WRAPPERS, Batch
from passsearch.compile.sandbox import Sandbox
from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.evaluate.targets import Target, find_targets
from passsearch.formats.inventory import Inventory
from passsearch.formats.options.shared_layout import SharedLayout
from passsearch.formats.recipe import DEFAULT_PASSES, Recipe
from passsearch.record.application import Application
from passsearch.replay.probe import find_gpu
from passsearch.transforms.layout.sampling import requests_of
from passsearch.transforms.layout.solver import launch_scalars, trace_kernel
from passsearch.transforms.words import describe_recipe
from passsearch.workflow.pinning import pin
from passsearch.workflow.verify import Comparison, verify

_COUNTERS = [f"l1tex__data_pipe_lsu_wavefronts_mem_shared_op_{kind}.sum" for kind in ("ld", "st")]
_PAIRS = 3


def modelled(batch: Batch, target: Target, layouts: Sequence[SharedLayout]) -> list[int]:
    """A launch's wavefronts, before and after."""
    launch, totals = target.samples[0].recording.launch, [0.0, 0.0]
    compiler = KernelCompiler(UnitCode.load(batch.workspace, target.kernel.capture), target.kernel.code)
    with contextlib.closing(Sandbox()) as sandbox:
        scalars = launch_scalars(compiler.summary(sandbox), launch)
        arrays = sandbox.call(trace_kernel, compiler.prepared_ir(sandbox), launch.block, scalars).arrays
    for array in arrays:
        requests = requests_of(array.accesses, array.scalar, is_sampled=False)
        layout = next((layout for layout in layouts if layout.array == array.plain.array), array.plain)
        totals[0] += requests.joined().wavefronts()
        totals[1] += requests.moved(layout).joined().wavefronts()
    return [round(total * math.prod(launch.grid)) for total in totals]


def counted(program: str) -> int:
    """The second launch's wavefronts. A thread's first launch may run the original."""
    options = ["--csv", "--clock-control", "none", "--launch-skip", "1", "--launch-count", "1"]
    done = subprocess.run(["ncu", *options, "--metrics", ",".join(_COUNTERS), program], capture_output=True, text=True)
    rows = csv.DictReader(line for line in done.stdout.splitlines() if line.startswith('"'))
    if not (values := [int(row["Metric Value"].replace(",", "")) for row in rows]):
        raise SystemExit(f"ncu counted nothing:\n{done.stdout}{done.stderr}")
    return sum(values)


def speedup(batch: Batch, plain: str, release: str, pairs: int) -> dict[str, Any]:
    results = [verify(batch.workspace, plain, Application((release,)), Comparison()) for _ in range(pairs)]
    return {
        "speedup": round(statistics.median(result.speedup for result in results), 3),
        "failures": sorted({failure for result in results for failure in result.failures}),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("build/shared-layouts"))
    parser.add_argument("--results", type=Path, default=FOLDER / "shared_layouts.json")
    arguments = parser.parse_args()
    programs = layout_programs()
    transpose = next(program for program in programs if program.name == "transpose")
    by_hand = replace(transpose, name="by_hand", build=f"{transpose.build} -DPADDING=1")
    work, arch = arguments.work.absolute(), f"sm_{find_gpu().capability}"
    batch = Batch(programs, work, arch)
    with ThreadPoolExecutor() as pool:
        padding = pool.submit(Batch([by_hand], work, arch).build, "padded", NVCC="nvcc")
        batch.build("plain", **WRAPPERS)
        padding.result()
    batch.record()
    inventory = Inventory(batch.workspace)
    targets = {target.kernel: target for target in find_targets(inventory, None)}
    pinned = pin(
        inventory,
        batch.manifest("ours"),
        list(targets),
        lambda kernel, _: [Recipe(route="llvm", passes=DEFAULT_PASSES, block=targets[kernel].block)],
        solves_layouts=True,
    )
    batch.release("ours")
    rows = {}
    for kernel, (variant,) in pinned.items():
        name = kernel.identity.unit.partition("/")[0]
        plain, release = (str(work / tree / name / "app") for tree in ("plain", "ours"))
        row = rows[name] = {**stamp(), "recipe": describe_recipe(variant.recipe), **speedup(batch, plain, release, 1)}
        if name == transpose.name:
            row["over_padded_by_hand"] = speedup(batch, str(work / "padded" / by_hand.name / "app"), release, _PAIRS)
        row["modelled_wavefronts"] = modelled(batch, targets[kernel], variant.recipe.layouts)
        print(name, row, flush=True)
        save_rows(arguments.results, rows)
    for name, row in rows.items() if shutil.which("ncu") else ():
        row["counted_wavefronts"] = [counted(str(work / tree / name / "app")) for tree in ("plain", "ours")]
        print(name, row["modelled_wavefronts"], row["counted_wavefronts"], flush=True)
        save_rows(arguments.results, rows)


if __name__ == "__main__":
    main()
