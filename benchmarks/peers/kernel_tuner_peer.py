"""Kernel Tuner on a suite program's kernel, with its recorded arguments.

With no change to the source, it can tune the block shape. It builds no application, so the figure is its own:
its time for the program's block over its best time.
"""

import importlib.util
import math
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from passsearch.analysis.summary import KernelSummary
from passsearch.evaluate.targets import Target
from passsearch.formats.document import Dim3
from passsearch.formats.guard import MAX_BLOCK_DEPTH, MAX_BLOCK_THREADS
from passsearch.formats.inventory import bare_name
from passsearch.formats.named import AXES
from passsearch.formats.recording import Launch, Recording, memory_store
from passsearch.workspace import Workspace

_EXTENTS = (1, 2, 4, 8, 16, 32, 64, 96, 128, 160, 192, 256, 320, 384, 512, 1024)
_PARAMETERS = ("block_size_x", "block_size_y", "block_size_z")
_RUNS = 15


def speedup(workspace: Workspace, source: Path, target: Target, summary: KernelSummary) -> dict[str, Any] | None:
    """None for a kernel that is tied to its block shape, or where Kernel Tuner is not installed."""
    if not (summary.free_axes and importlib.util.find_spec("kernel_tuner")):
        return None
    recording = target.samples[0].recording
    job = workspace, bare_name(target.kernel.code.name), device_source(source.read_text()), recording, summary
    # It keeps a CUDA context, which must not outlive its turn.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        outcome = pool.submit(_time_shapes, *job)
    if error := outcome.exception():
        return {"error": repr(error)}
    times = outcome.result()
    best = min(times, key=times.__getitem__)
    return {"speedup": round(times[target.block] / times[best], 3), "block": best, "shapes": len(times)}


def device_source(program: str) -> str:
    """NVRTC takes no host code."""
    return re.sub(r"^#include.*", "", program.partition("\nint main()")[0], flags=re.MULTILINE)


def block_space(launch: Launch, free_axes: str) -> tuple[dict[str, list[int]], list[str]]:
    """The blocks that run the same threads, as Kernel Tuner's parameters and restrictions."""
    parameters = {}
    for name, axis, blocks, old in zip(_PARAMETERS, AXES, launch.grid, launch.block, strict=True):
        least, most = 8 if axis == "x" else 1, MAX_BLOCK_DEPTH if axis == "z" else MAX_BLOCK_THREADS
        dividing = (new for new in _EXTENTS if least <= new <= most and blocks * old % new == 0)
        parameters[name] = sorted({old, *(dividing if axis in free_axes else ())})
    threads = " * ".join(_PARAMETERS)
    fewest = min(math.prod(launch.block), 8 if len(free_axes) == 1 else 64)
    return parameters, [f"{threads} >= {fewest}", f"{threads} <= {MAX_BLOCK_THREADS}"]


def _time_shapes(
    workspace: Workspace, name: str, source: str, recording: Recording, summary: KernelSummary
) -> dict[Dim3, float]:
    from kernel_tuner import tune_kernel

    launch = recording.launch
    parameters, restrictions = block_space(launch, summary.free_axes)
    results, _ = tune_kernel(
        name,
        source,
        tuple(blocks * threads for blocks, threads in zip(launch.grid, launch.block, strict=True)),
        [_argument(workspace, recording, summary, index) for index in range(len(launch.arguments))],
        parameters,
        restrictions=restrictions,
        lang="nvcuda",
        compiler_options=["--std=c++17"],
        iterations=_RUNS,
        quiet=True,
    )
    timed = (result for result in results if isinstance(result.get("time"), float))
    x, y, z = _PARAMETERS
    return {(result[x], result[y], result[z]): float(np.median(result["times"])) for result in timed}


def _argument(workspace: Workspace, recording: Recording, summary: KernelSummary, index: int) -> Any:
    data = bytes.fromhex(recording.launch.arguments[index])
    address = recording.launch.integer((index, 0))
    if len(data) == 8 and (buffer := recording.buffer_at(address)):
        contents = b"".join(map(memory_store(workspace).get, buffer.before))
        return np.frombuffer(contents, np.uint8)[address - buffer.address :].copy()
    is_float = any(slot == (index, 0) for slot, _ in summary.floats)
    return np.frombuffer(data, f"{'f' if is_float else 'i'}{len(data)}")[0]
