"""A layer's tilings as the performance model sees them."""

import gzip
import json
from collections.abc import Mapping
from pathlib import Path

from benchmarks.convolution.cubins import LayerBuild
from passsearch.formats.recording import Recording, memory_store
from passsearch.model.features import Features, features
from passsearch.model.forest import SHIPPED, Forest, predicted_microseconds
from passsearch.model.memory import RecordedMemory
from passsearch.model.training_set import TimingTable
from passsearch.model.workload import KernelCode
from passsearch.nvidia.cubin import instruction_count
from passsearch.nvidia.resources import Resources
from passsearch.search.shortlist import best_few


def _described(build: LayerBuild, recording: Recording, values: Mapping[str, int]) -> Features:
    compiled, launch = build.compiled(values), recording.launch
    figures = dict(compiled.facts)
    symbol = figures.pop("symbol")
    code = KernelCode(compiled.ptx, symbol, Resources(**figures), instruction_count(compiled.cubin, symbol))
    recipe = build.declared.recipe(values, build.layer.arguments, launch.grid, launch.block)
    work = code.workload(recipe, RecordedMemory(recording, memory_store(build.workspace).get))
    return features(work, recipe, recording.kernel.arch)


def best_tilings(build: LayerBuild, recording: Recording, gpu: str, count: int) -> list[dict[str, int]]:
    shipped = Forest.load(SHIPPED)
    forest, tilings = shipped if shipped.gpu == gpu else None, [v for v in build.tilings if build.compiled(v).cubin]
    candidates = [_described(build, recording, values) for values in tilings]
    times = [predicted_microseconds(found, forest) for found in candidates]
    return [tilings[index] for index in best_few(candidates, times, count)]


def timing_table(build: LayerBuild, recording: Recording, table: Path, baseline_us: float) -> TimingTable:
    rows = (row for row in map(json.loads, gzip.decompress(table.read_bytes()).splitlines()) if row["status"] == "ok")
    timed = [(_described(build, recording, row["parameters"]), row["microseconds"]) for row in rows]
    return TimingTable.of(build.layer.name, "convolve_tiled", baseline_us, timed)
