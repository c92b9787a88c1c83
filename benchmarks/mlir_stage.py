"""Whether an MLIR stage changes the machine code of CUDA kernels: python -m benchmarks.mlir_stage"""

import argparse
import contextlib
from pathlib import Path

from benchmarks import projects
from benchmarks.results import FOLDER, save_rows, stamp
from benchmarks.speed import WRAPPERS, Batch
from passsearch.evaluate.builder import Builder, Built
from passsearch.formats.inventory import Inventory
from passsearch.formats.recipe import DEFAULT_PASSES, Recipe

_WITHOUT = Recipe(route="llvm", passes=DEFAULT_PASSES, no_alias=True)
_WITH = _WITHOUT.replace(mlir="sroa,mem2reg,sccp,canonicalize,cse,hoist,sink")
_COMPILE_SECONDS = 120


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--work", type=Path, default=Path("build/mlir-stage"))
    parser.add_argument("--results", type=Path, default=FOLDER / "mlir_stage.json")
    arguments = parser.parse_args()
    batch = Batch(projects.suite(), arguments.work.absolute(), arguments.arch)
    batch.build("plain", **WRAPPERS)
    inventory, rows = Inventory(batch.workspace), {}
    with contextlib.closing(Builder(batch.workspace, inventory.kernels, inventory.captures, 1)) as builder:
        for kernel in inventory.kernels:
            builds = [builder.build(kernel.identity.key, recipe, _COMPILE_SECONDS) for recipe in (_WITHOUT, _WITH)]
            codes = {build.code for build in builds if isinstance(build, Built)}
            failure = next((build.detail for build in builds if not isinstance(build, Built)), "")
            outcome = {"failure": failure} if failure else {"same_machine_code": len(codes) == 1}
            rows[kernel.identity.unit.partition("/")[0]] = {**stamp(), **outcome}
    save_rows(arguments.results, rows)


if __name__ == "__main__":
    main()
