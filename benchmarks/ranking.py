"""Compares ways to rank candidates, on the stored timing tables: python -m benchmarks.ranking

Each table is ranked by forests that saw none of its program or layer. It needs no GPU.
"""

import argparse
import math
import os
import random
import statistics
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.convolution.layers import LAYERS
from benchmarks.results import FOLDER, save_rows, stamp
from passsearch.model.features import ANALYTICAL
from passsearch.model.training import train
from passsearch.model.training_set import SHIPPED_TRIALS, TimingTable, TrainingSet
from passsearch.search.shortlist import Shortlist, best_few

METHODS = ("random", "analytical", "learned", "hybrid")
# By kind of table: how many candidates are timed, and how many it must have.
_SIZES = {"layers": (30, 300), "programs": (10, 200)}
_LEAST_GAIN = 1.05
_ENOUGH_OF_THE_GAIN = 0.95
_COMPILES_PER_TRIAL = 8
_RANDOM_DRAWS = 200


def kind_of(table: TimingTable) -> str:
    return "layers" if any(table.program == layer.name for layer in LAYERS) else "programs"


def loss(table: TimingTable, picks: Sequence[int]) -> float:
    return min(table.microseconds[index] for index in picks) / min(table.microseconds) - 1


def trials_to_gain(table: TimingTable, order: Sequence[int]) -> int:
    """If these never reach it, the whole table is charged."""
    wanted = 1 + _ENOUGH_OF_THE_GAIN * (table.baseline_us / min(table.microseconds) - 1)
    reaching = (
        count for count, index in enumerate(order, 1) if table.baseline_us / table.microseconds[index] >= wanted
    )
    return next(reaching, len(table.microseconds))


def through_shortlist(table: TimingTable, predicted: Sequence[float]) -> Iterator[int]:
    """Candidates arrive as the real search made them, several for each that the GPU can time."""
    shortlist: Shortlist[int] = Shortlist()
    for index, found in enumerate(table.candidates):
        shortlist.add(index, found, predicted[index], index)
        if (index + 1) % _COMPILES_PER_TRIAL == 0:
            yield shortlist.pop()[1]
    while shortlist:
        yield shortlist.pop()[1]


def one_seed(table: TimingTable, others: Sequence[TimingTable], seed: int) -> dict[str, float]:
    count, analytical = _SIZES[kind_of(table)][0], np.array(table.columns[ANALYTICAL])
    predicted = {
        "analytical": analytical,
        "learned": np.exp(train("", others, seed, is_hybrid=False).sums(table.candidates)),
        "hybrid": analytical * np.exp(train("", others, seed).sums(table.candidates)),
    }
    picks = {method: best_few(table.candidates, times.tolist(), count) for method, times in predicted.items()}
    chance, every = random.Random(seed), range(len(table.microseconds))
    return {
        "random": statistics.mean(loss(table, chance.sample(every, count)) for _ in range(_RANDOM_DRAWS)),
        **{method: loss(table, chosen) for method, chosen in picks.items()},
        "hybrid_us": min(table.microseconds[index] for index in picks["hybrid"]),
        "trials_without": trials_to_gain(table, every),
        "trials_with": trials_to_gain(table, list(through_shortlist(table, predicted["hybrid"].tolist()))),
    }


def held_out(tables: Sequence[TimingTable], seeds: int, table: TimingTable) -> list[dict[str, float]]:
    others = [other for other in tables if other.program != table.program]
    return [one_seed(table, others, seed) for seed in range(seeds)]


def is_counted(table: TimingTable) -> bool:
    can_gain = table.baseline_us / min(table.microseconds) >= _LEAST_GAIN
    return can_gain and len(table.microseconds) >= _SIZES[kind_of(table)][1]


def summarise(results: Sequence[Sequence[dict[str, float]]]) -> dict[str, Any]:
    """Means over the tables, and then the median over the seeds."""
    seeds = list(zip(*results, strict=True))
    summary: dict[str, Any] = {"tables": len(results)}
    for name in (*METHODS, "trials_without", "trials_with"):
        means = [statistics.mean(result[name] for result in seed) for seed in seeds]
        summary[name] = round(statistics.median(means), 4)
        if name == "hybrid":
            summary["hybrid_range"] = [round(min(means), 4), round(max(means), 4)]
    ratios = (math.prod(r["trials_with"] / r["trials_without"] for r in seed) ** (1 / len(seed)) for seed in seeds)
    return {**summary, "trials_ratio": round(statistics.median(ratios), 3)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=Path, default=SHIPPED_TRIALS, help="A training set.")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--results", type=Path, default=FOLDER / "ranking.json")
    arguments = parser.parse_args()
    trials = TrainingSet.load(arguments.trials)
    counted = list(filter(is_counted, trials.tables))
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(zip(counted, pool.map(partial(held_out, trials.tables, arguments.seeds), counted), strict=True))
    rows = {
        table.program: {
            "commit": stamp()["commit"],
            "gpu": trials.gpu,
            "candidates": len(table.microseconds),
            **{name: round(statistics.median(seed[name] for seed in seeds), 4) for name in seeds[0]},
        }
        for table, seeds in results
    }
    kinds = sorted(set(map(kind_of, counted)))
    summary = {kind: summarise([seeds for table, seeds in results if kind_of(table) == kind]) for kind in kinds}
    save_rows(arguments.results, rows, summary)
    print(summary)


if __name__ == "__main__":
    main()
