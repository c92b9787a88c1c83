"""Times every tiling of each layer, the plain kernel and cuDNN: python -m benchmarks.convolution [NAME...]"""

import argparse
import os
import statistics
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.convolution import cudnn_peer
from benchmarks.convolution.cubins import LayerBuild, sources_digest
from benchmarks.convolution.layers import LAYERS, Layer
from benchmarks.convolution.ranked import timing_table
from benchmarks.convolution.tables import measure_layer, recording_of
from benchmarks.results import FOLDER, load_rows, save_rows, stamp
from passsearch.errors import PassSearchError
from passsearch.model.training_set import TrainingSet
from passsearch.replay.probe import find_gpu


def compile_all(layers: Sequence[Layer], work: Path, arch: str) -> list[LayerBuild]:
    """All compiling ends before any timing starts, so that busy cores do not disturb it."""
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        builds = list(pool.map(lambda layer: LayerBuild(layer, work, arch), layers))
        every = {build.path(values): (build, values) for build in builds for values in build.tilings}
        missing = [job for path, job in every.items() if not path.exists()]
        print(f"compiling {len(missing)} of {len(every)} tilings", flush=True)
        list(pool.map(lambda job: job[0].compiled(job[1]).facts, missing))
        return builds
    finally:
        pool.shutdown(cancel_futures=True)


def summarise(rows: dict[str, Any]) -> dict[str, Any]:
    """Geometric means of the other's time over the tuned kernel's, with the number of layers in each."""
    summary: dict[str, Any] = {}
    for name in ("vs_plain", "vs_cudnn"):
        if ratios := [row[name] for row in rows.values() if name in row]:
            summary |= {name: round(statistics.geometric_mean(ratios), 3), f"{name}_layers": len(ratios)}
    return summary


def measure(layers: Sequence[Layer], work: Path, results: Path, top: int | None) -> list[str]:
    """Returns the failures. A row from these sources and this GPU is finished."""
    gpu, rows, failures = find_gpu(), load_rows(results), []
    conditions = {"gpu": gpu.name, "sources": sources_digest(), **({"top": top} if top else {})}

    def is_finished(layer: Layer) -> bool:
        return conditions.items() <= dict(rows.get(layer.name, {})).items()

    tables = results.with_suffix("")
    tables.mkdir(parents=True, exist_ok=True)
    for build in compile_all([layer for layer in layers if not is_finished(layer)], work, f"sm_{gpu.capability}"):
        name = build.layer.name
        try:
            rows[name] = {**stamp(), **conditions, **measure_layer(build, gpu.name, tables / f"{name}.jsonl.gz", top)}
        except PassSearchError as error:
            failures.append(f"{name}: {error}")
            print(failures[-1], file=sys.stderr, flush=True)
            continue
        save_rows(results, rows, summarise(rows))
        print(name, rows[name], flush=True)
    if lacking := [layer for layer in layers if is_finished(layer) and "vs_cudnn" not in rows[layer.name]]:
        for name, peer in cudnn_peer.time_layers(lacking).items():
            rows[name]["cudnn"] = peer
            if "microseconds" in peer:
                rows[name]["vs_cudnn"] = round(peer["microseconds"] / rows[name]["tuned_us"], 3)
            print(name, "cuDNN", peer, flush=True)
        save_rows(results, rows, summarise(rows))
    return failures


def save_trials(layers: Sequence[Layer], work: Path, results: Path, path: Path) -> None:
    rows, tables = load_rows(results), []
    for build in compile_all(layers, work, f"sm_{find_gpu().capability}"):
        table = results.with_suffix("") / f"{build.layer.name}.jsonl.gz"
        tables.append(timing_table(build, recording_of(build), table, rows[build.layer.name]["default_us"]))
    TrainingSet(gpu=find_gpu().name, tables=tuple(tables)).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="Layers, or `resnet` or `yolo`. Default: all.")
    parser.add_argument("--compile-only", metavar="ARCH", help="Only fill the cache of cubins; needs no GPU.")
    parser.add_argument("--work", type=Path, default=Path("build/convolution"))
    parser.add_argument("--results", type=Path)
    parser.add_argument("--top", type=int, metavar="N", help="Time only the tilings that the model ranks best.")
    parser.add_argument("--save-trials", type=Path, metavar="F", help="Also write a training set for the model.")
    arguments = parser.parse_args()
    work = arguments.work.absolute()
    # A part of a table must not replace the stored whole.
    results = (arguments.results or (work / "top.json" if arguments.top else FOLDER / "convolution.json")).absolute()
    if unknown := set(arguments.names) - {name for layer in LAYERS for name in (layer.name, layer.network)}:
        parser.error(f"there is no layer {min(unknown)}; there are {', '.join(layer.name for layer in LAYERS)}")
    chosen = [layer for layer in LAYERS if not arguments.names or {layer.name, layer.network} & set(arguments.names)]
    try:
        if arguments.compile_only:
            compile_all(chosen, work, arguments.compile_only)
        elif failures := measure(chosen, work, results, arguments.top):
            sys.exit(f"{len(failures)} of {len(chosen)} layers failed")
        elif arguments.save_trials:
            save_trials(chosen, work, results, arguments.save_trials)
    except PassSearchError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
