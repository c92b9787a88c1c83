"""What an MLIR stage adds to the suite's CUDA kernels: python -m benchmarks.mlir_stage prepare|time

`prepare` needs MLIR and no GPU. It writes two manifests with bundles, which `time` builds and runs without MLIR.
"""

import argparse
import contextlib
from pathlib import Path

from benchmarks import projects
from benchmarks.results import FOLDER, load_rows, save_rows, stamp
from benchmarks.speed import WRAPPERS, Batch
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.recipe import DEFAULT_PASSES, Recipe
from passsearch.record.application import Application
from passsearch.search.builder import Builder, Built
from passsearch.workflow.bundling import refresh_bundle
from passsearch.workflow.pinning import pin
from passsearch.workflow.verify import Comparison, verify

_WITHOUT = Recipe(route="llvm", passes=DEFAULT_PASSES, no_alias=True)
_RECIPES = {"without": _WITHOUT, "with": _WITHOUT.replace(mlir="sroa,mem2reg,sccp,canonicalize,cse,hoist,sink")}


def prepare(batch: Batch, results: Path) -> None:
    batch.build("plain", **WRAPPERS)
    inventory, rows = Inventory(batch.workspace), {}
    differing: list[Kernel] = []
    with contextlib.closing(Builder(batch.workspace, inventory.kernels, inventory.captures, 1)) as builder:
        for kernel in inventory.kernels:
            builds = [builder.build(kernel.identity.key, recipe, 60) for recipe in _RECIPES.values()]
            failure = next((build.detail for build in builds if not isinstance(build, Built)), "")
            is_same = len({build.code for build in builds if isinstance(build, Built)}) == 1
            row = {"failure": failure} if failure else {"same_machine_code": is_same}
            rows[kernel.identity.unit.partition("/")[0]] = row
            differing += [kernel] * (not failure and not is_same)
    save_rows(results, rows)
    for tree, recipe in _RECIPES.items() if differing else ():
        pin(inventory, batch.manifest(tree), differing, lambda *_, chosen=recipe: [chosen])  # type: ignore[misc]
        refresh_bundle(inventory, batch.manifest(tree), create=True)


def time(batch: Batch, results: Path) -> None:
    rows = load_rows(results)
    batch.projects = [p for p in batch.projects if rows[p.name].get("same_machine_code") is False]
    for tree in _RECIPES:
        batch.release(tree)
    for project in batch.projects:
        without, with_stage = (project.command(batch.work / tree) for tree in _RECIPES)
        result = verify(batch.workspace, without[0], Application(with_stage), Comparison())
        rows[project.name] |= {**stamp(), "speedup": round(result.speedup, 3), "failures": result.failures}
        print(project.name, rows[project.name], flush=True)
        save_rows(results, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=("prepare", "time"))
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--work", type=Path, default=Path("build/mlir-stage"))
    parser.add_argument("--results", type=Path, default=FOLDER / "mlir_stage.json")
    arguments = parser.parse_args()
    batch = Batch(projects.suite(), arguments.work.absolute(), arguments.arch)
    (prepare if arguments.step == "prepare" else time)(batch, arguments.results)


if __name__ == "__main__":
    main()
