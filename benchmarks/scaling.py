"""How the search scales: python -m benchmarks.scaling compiles|memory|commands

`compiles` is real: the builders' throughput on one core and on all. `memory` runs the real driver, Ray and Tune
on 200 kernels, with simulated compilers and a simulated GPU. `commands` takes the CPU time of commands on a
file of 20 kernels and on one of 200.
"""

import argparse
import itertools
import multiprocessing
import os
import resource
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.projects import SUITE
from benchmarks.results import FOLDER, load_rows, save_rows, stamp
from benchmarks.simulation import SimulatedBuilder, SimulatedGpu, record_all
from passsearch.evaluate.builder import Builder, Built
from passsearch.evaluate.targets import Target
from passsearch.formats.inventory import Inventory
from passsearch.formats.recipe import DEFAULT_PASSES, Recipe
from passsearch.search.ray.actors import Job
from passsearch.search.ray.nodes import living_nodes
from passsearch.search.ray.roster import hire
from passsearch.search.ray.scheduling import Standing
from passsearch.search.ray.session import ray_session
from passsearch.search.ray.workers import RayWorkers
from passsearch.search.tuner import TuneOptions, tune
from passsearch.workspace import Workspace

_WARMING_SECONDS, _COUNTING_SECONDS = 3.0, 6.0
_COMPILE_SECONDS = 60
_KERNEL = "__global__ void k{0}(float* y, const float* x, int n) {{ y[threadIdx.x] += x[n] * {0}.5f; }}\n"


def _capture(root: Path, source: str) -> Inventory:
    (root / "passsearch.toml").touch()
    (root / "k.cu").write_text(source)
    subprocess.run(
        ["passsearch-nvcc", "-O3", "-arch=sm_90", f"-I{SUITE / 'plain'}", "-c", "k.cu"], cwd=root, check=True
    )
    return Inventory(Workspace(root, root / ".passsearch"))


def compiles_per_second(inventory: Inventory, cores: list[int]) -> float:
    """Every recipe differs in a fact and in its PTX, so no cache helps."""
    os.sched_setaffinity(0, cores)
    target = Target(inventory.kernels[0], (8, 8, 8), 1.0, ())
    job, sizes = Job([target], inventory.captures, 0.0, SimulatedGpu, Builder), itertools.count(16)
    with ray_session(None) as scratch, hire(inventory.workspace, living_nodes(), job, scratch) as roster:
        workers = RayWorkers(roster)
        size = workers.traits(target).summary.integers[0]
        start = time.monotonic() + _WARMING_SECONDS

        def keep_compiling(_: int) -> int:
            count = 0
            while time.monotonic() < start + _COUNTING_SECONDS:
                fixed = {**dict(size), "value": next(sizes)}
                recipe = Recipe(route="llvm", passes=DEFAULT_PASSES, no_alias=True).replace(scalars=[fixed])
                assert isinstance(
                    workers.ask_builder("build", target.kernel.identity.key, recipe, _COMPILE_SECONDS), Built
                )
                count += start < time.monotonic() < start + _COUNTING_SECONDS
            return count

        with ThreadPoolExecutor(2 * len(cores)) as pool:
            return round(sum(pool.map(keep_compiling, range(2 * len(cores)))) / _COUNTING_SECONDS, 1)


def compiles(root: Path) -> dict[str, Any]:
    inventory, every = _capture(root, (SUITE / "plain" / "heat_3d.cu").read_text()), sorted(os.sched_getaffinity(0))
    rates = []
    for cores in (every[:1], every):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            rates.append(process.submit(compiles_per_second, inventory, cores).result())
    siblings = (Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list") for core in every)
    physical = len({path.read_text() for path in siblings})
    return {"physical_cores": physical, "on_one": rates[0], "on_all": rates[1], "ratio": round(rates[1] / rates[0], 1)}


class _Watch:
    """Notes the driver's peak memory as the trials mount up."""

    def __init__(self) -> None:
        self.trials: dict[str, int] = {}
        self.peaks: dict[int, int] = {}

    def begin(self, targets: object) -> None:
        self.trials.clear()

    def phase(self, text: str) -> None:
        print(text, flush=True)

    def update(self, key: str, standing: Standing) -> None:
        self.trials[key] = standing.trials
        self.peaks.setdefault(sum(self.trials.values()) // 20_000 * 20_000, _peak_megabytes())


def _peak_megabytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000


def memory(root: Path, kernels: int, seconds: float) -> dict[str, Any]:
    inventory, watch = _capture(root, "".join(map(_KERNEL.format, range(kernels)))), _Watch()
    record_all(inventory)
    options = TuneOptions(
        seconds=seconds, min_share=0, executor=SimulatedGpu, builder=SimulatedBuilder, uses_skills=False
    )
    manifest = tune(inventory.workspace, root / "passsearch.json", options, watch)
    return {
        "simulated": True,
        "kernels": kernels,
        "entries": len(manifest.entries),
        "trials": sum(watch.trials.values()),
        "driver_peak_megabytes": _peak_megabytes(),
        "peak_by_trials": watch.peaks,
    }


def commands(root: Path) -> dict[str, Any]:
    """Seconds of CPU time, which a busy host changes least, by the count of kernels."""
    steps = {
        "kernels": "passsearch kernels",
        "pin": "passsearch pin . --no-alias",
        "release": "passsearch-cc --manifest=passsearch.json nvcc -O3 -arch=sm_90 -c k.cu",
        "check": "passsearch check k.o",
    }
    row: dict[str, dict[int, float]] = {name: {} for name in steps}
    for count in (20, 200):
        (folder := root / str(count)).mkdir()
        _capture(folder, "".join(map(_KERNEL.format, range(count))))
        for name, command in steps.items():
            before = sum(os.times()[2:4])
            subprocess.run(command.split(), cwd=folder, check=True, stdout=subprocess.DEVNULL)
            row[name][count] = round(sum(os.times()[2:4]) - before, 1)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("compiles", "memory", "commands"))
    parser.add_argument("--kernels", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=600, help="The simulated search's budget.")
    parser.add_argument("--results", type=Path, default=FOLDER / "scaling.json")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        jobs = {"compiles": compiles, "commands": commands}
        row = (
            jobs[arguments.what](root) if arguments.what in jobs else memory(root, arguments.kernels, arguments.seconds)
        )
    print(row)
    save_rows(arguments.results, {**load_rows(arguments.results), arguments.what: {**stamp(), **row}})


if __name__ == "__main__":
    main()
