"""How much of a kernel's gain each way of launching it keeps."""

import contextlib
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

import passsearch
from benchmarks.results import FOLDER, stamp
from passsearch.errors import PassSearchError
from passsearch.replay.probe import find_gpu

WAYS = ("separate", "pool", "arena", "mapped", "extended", "graph")
_TUNED_SIZES, _OTHER_SIZE = ("768", "1024"), "1152"
_KEPT = 0.9


def _build(output: str, *launcher: str) -> None:
    compiler = ("nvcc", "-O3", f"-arch=sm_{find_gpu().capability}", "reach/ways.cu")
    subprocess.run(["passsearch-cc", *launcher, *compiler, "-o", output], check=True)


def _recorded(project: passsearch.Project, way: str) -> dict[str, Any]:
    started = time.monotonic()
    with contextlib.suppress(PassSearchError):
        project.record(["./plain", way, _TUNED_SIZES[-1]])
    seconds, memory = time.monotonic() - started, project.root / ".passsearch" / "memory"
    megabytes = sum(chunk.stat().st_size for chunk in memory.iterdir()) / 1e6
    subprocess.run(["passsearch", "clean", "--recordings"], check=True)
    return {"record_seconds": round(seconds, 1), "recorded_mb": round(megabytes, 1)}


def measure(seconds: float) -> dict[str, dict[str, Any]]:
    """The search sees separate allocations alone."""
    Path("passsearch.toml").write_text("[promises]\nunedited-graphs = true\n")
    for name in ("reach", "suite"):
        shutil.copytree(FOLDER.with_name(name), name)
    _build("plain")
    project = passsearch.Project()
    rows = {way: stamp() | _recorded(project, way) for way in WAYS}
    for size in _TUNED_SIZES:
        project.record(["./plain", WAYS[0], size])
    project.tune(budget=seconds)
    _build("release", f"--manifest={project.manifest}")
    for way, row in rows.items():
        result = project.verify(["./release", way, _OTHER_SIZE], plain="./plain")
        (kernel,) = result.kernels.values()
        row |= {"speedup": round(result.speedup, 3), "failures": result.failures, "refusals": kernel.refusals}
    return rows


def ways_kept(rows: dict[str, dict[str, Any]]) -> int:
    gain = rows[WAYS[0]]["speedup"] - 1
    usable = (row for way in WAYS if (row := rows[way])["recorded_mb"] and not row["failures"])
    return sum(gain > 0 and row["speedup"] - 1 >= _KEPT * gain for row in usable)
