"""Checks and times all of a layer's tilings, and the plain kernel, on the layer's recorded launch."""

import contextlib
import gzip
import itertools
import json
import math
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.convolution.cubins import LayerBuild
from benchmarks.convolution.ranked import best_tilings
from passsearch.analysis.summary import KernelSummary
from passsearch.errors import PassSearchError
from passsearch.formats.capture import code_store
from passsearch.formats.document import write_atomically
from passsearch.formats.guard import MAX_BLOCK_THREADS, FixedLaunch, Guard
from passsearch.formats.inventory import Inventory
from passsearch.formats.recording import Recording
from passsearch.record.application import Application
from passsearch.record.session import record
from passsearch.record.settings import RecordOptions
from passsearch.replay.executor import Candidate, Case, Executor
from passsearch.replay.gpu_executor import GpuExecutor

Row = dict[str, Any]

# The least of many noisy times is too low, so the leaders are timed again.
_FINALISTS = 3


def measure_layer(build: LayerBuild, gpu: str, table: Path, top: int | None = None) -> Row:
    """Writes the layer's table, and returns its summary. Tilings that an earlier run timed are not timed again."""
    layer, recording = build.layer, recording_of(build)
    tilings = best_tilings(build, recording, gpu, top) if top else build.tilings
    case = Case(layer.name, recording, KernelSummary())
    with contextlib.closing(GpuExecutor(build.workspace, [recording])) as executor:
        baseline = executor.baseline(case)
        if baseline.status != "ok":
            raise PassSearchError(f"the replay of {layer.name} is {baseline.status}. {baseline.detail}")
        rows = _time_tilings(build, tilings, executor, case, gpu)
        write_atomically(table, gzip.compress("".join(json.dumps(row) + "\n" for row in rows).encode(), mtime=0))
        timed = sorted((row for row in rows if row["status"] == "ok"), key=lambda row: row["microseconds"])
        tuned, best = min(
            ((_raced(executor, case, _candidate(build, r["parameters"])), r["parameters"]) for r in timed[:_FINALISTS]),
            key=lambda pair: pair[0],
            default=(math.inf, None),
        )
        plain, block = _time_plain(build, executor, case)
    if math.inf in (tuned, plain):
        raise PassSearchError(f"for {layer.name}, no tiling or no plain launch gave the recorded result. See {table}.")
    return {
        "tilings": len(build.tilings),
        "timed": len(timed),
        "wrong": sum(row["status"] == "wrong" for row in rows),
        "default_us": round(baseline.microseconds, 3),
        "tuned_us": tuned,
        "parameters": best,
        "plain_us": plain,
        "plain_block": block,
        "vs_plain": round(plain / tuned, 3),
    }


def recording_of(build: LayerBuild) -> Recording:
    def saved() -> list[Recording]:
        return list(Inventory(build.workspace).recordings.get(build.kernel.identity.key, {}).values())

    if not saved():
        command = (str(build.program), *map(str, build.layer.arguments.values()))
        record(build.workspace, Application(command), RecordOptions())
    return saved()[0]


def _candidate(build: LayerBuild, values: Mapping[str, int]) -> Candidate:
    compiled = build.compiled(values)
    launch = build.declared.declaration.launch(values, build.layer.arguments)
    return Candidate(compiled.cubin, compiled.facts.get("symbol", ""), Guard(launch=launch))


def _time_tilings(
    build: LayerBuild, tilings: Sequence[dict[str, int]], executor: Executor, case: Case, gpu: str
) -> list[Row]:
    journal = build.workspace.root / "timed.jsonl"
    # A run that was killed may have left half a line.
    lines = journal.read_text().split("\n")[:-1] if journal.exists() else []
    rows = [row for row in map(json.loads, lines) if row["gpu"] == gpu]
    write_atomically(journal, "".join(json.dumps(row) + "\n" for row in rows).encode())
    done = [row["parameters"] for row in rows]
    with journal.open("a") as file:
        for values in (values for values in tilings if values not in done):
            candidate = _candidate(build, values)
            assert candidate.guard.launch
            facts = {name: fact for name, fact in build.compiled(values).facts.items() if name != "symbol"}
            row = {
                "gpu": gpu,
                **build.layer._asdict(),
                "parameters": values,
                **candidate.guard.launch.model_dump(),
                **facts,
            }
            if candidate.cubin:
                outcome = executor.evaluate(case, candidate, 0.0, math.inf)
                row |= {"status": outcome.status, "microseconds": round(outcome.microseconds, 3)}
            rows.append(row)
            print(json.dumps(row), file=file, flush=True)
    return [row for row in rows if row["parameters"] in tilings]


def _time_plain(build: LayerBuild, executor: Executor, case: Case) -> tuple[float, list[int]]:
    """It takes the tiled kernel's arguments and sums in the same order, so it is checked on the same recording."""
    (plain,) = Inventory(build.workspace).matching("^convolve_plain$")
    assert plain.capture.cubin
    layer, cubin = build.layer, code_store(build.workspace).get(plain.capture.cubin)
    timed = []
    for x, y, z in itertools.product((8, 16, 32, 64, 128, 256), (1, 2, 4, 8, 16), (1, 2, 4, 8)):
        if 32 <= x * y * z <= MAX_BLOCK_THREADS and x <= layer.out_channels and z <= y <= layer.size + 1:
            grid = (layer.out_channels // x, -(-layer.size // y), -(-layer.size // z))
            candidate = Candidate(cubin, plain.code.mangled, Guard(launch=FixedLaunch(grid=grid, block=(x, y, z))))
            outcome = executor.evaluate(case, candidate, 0.0, math.inf)
            if outcome.status == "ok":
                timed.append((outcome.microseconds, [x, y, z], candidate))
    raced = ((_raced(executor, case, candidate), block) for _, block, candidate in sorted(timed)[:_FINALISTS])
    return min(raced, default=(math.inf, []))


def _raced(executor: Executor, case: Case, candidate: Candidate) -> float:
    return round(statistics.median(executor.race(case, candidate).candidate or [math.inf]), 3)
