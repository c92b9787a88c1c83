"""The summary of the search benchmark's runs."""

import statistics
from typing import Any

LONG_BUDGET = 60
_SHARE_OF_GAIN, LEAST_GAIN = 0.95, 1.05


def goal_for(best: float) -> float:
    """The speed-up at which a search counts as having arrived."""
    return 1 + _SHARE_OF_GAIN * (best - 1)


def trials_to_goal(runs: dict[str, list[dict[str, list[float]]]]) -> dict[str, dict[str, float]]:
    """By kernel and arm: the median trials to 95% of any run's best gain. A miss counts as all the trials.

    A kernel's runs are cut to the shortest, or the arm that had more trials would set a goal out of the other's reach.
    """
    every, counts = [run for arm in runs.values() for run in arm], {}
    for key in every[0]:
        trials = min(len(run[key]) for run in every)
        best = max(max(run[key][:trials], default=0) for run in every)
        goal = goal_for(best)
        if best >= LEAST_GAIN:
            counts[key] = {
                name: statistics.median(
                    next((n for n, score in enumerate(run[key][:trials], 1) if score >= goal), trials) for run in arm
                )
                for name, arm in runs.items()
            }
    return counts


def summarise(rows: dict[str, Any]) -> dict[str, float]:
    """Only what the rows show."""
    summary = {}
    if row := rows.get("seeds"):
        found = [run["speedups"] for run in row["runs"]]
        best = {name: max(row["best_known"].get(name, 1), *(run[name] for run in found)) for name in found[0]}
        summary["worst_of_seeds"] = min(run[name] / best[name] for run in found for name in best)
    if row := rows.get("start"):
        summary["first_trial_seconds"] = row["runs"][0]["first_trial_seconds"]
    if long := [run for row in rows.values() for run in row["runs"] if run["budget"] >= LONG_BUDGET]:
        summary["wall_over_budget"] = max(run["wall_seconds"] / run["budget"] for run in long)
    if row := rows.get("suite"):
        summary["trials_per_second"] = row["runs"][0]["candidates"] / row["runs"][0]["budget"]
    if counts := rows.get("skills", {}).get("trials"):
        summary["skills_ratio"] = statistics.geometric_mean(n["with"] / n["without"] for n in counts.values())
    return {name: round(value, 3) for name, value in summary.items()}
