"""Speed-ups and their intervals, from interleaved timings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from passsearch.replay.executor import Race

MIN_SPEEDUP = 1.02
MIN_LOWER_BOUND = 1.01
# A smaller gain is within what the guard costs, and what a kernel's place in memory changes.
MIN_GAIN_MICROSECONDS = 0.5
MAX_SLOWDOWN_ON_ONE_RECORDING = 1.02
_RESAMPLES = 2000
# The 97.5th percentile of Student's t, by degrees of freedom. One that is not listed takes the next lower one's.
_STUDENT = {1: 12.71, 2: 4.31, 3: 3.19, 4: 2.78, 5: 2.58, 6: 2.45, 7: 2.37, 9: 2.27, 14: 2.15, 19: 2.10, 29: 2.05}


@dataclass(frozen=True)
class Estimate:
    baseline_us: float
    variant_us: float
    speedup: float
    interval: tuple[float, float]
    # The speed-up on each recording.
    each: tuple[float, ...]

    @property
    def is_win(self) -> bool:
        return (
            self.speedup >= MIN_SPEEDUP
            and self.interval[0] >= MIN_LOWER_BOUND
            and self.baseline_us - self.variant_us >= MIN_GAIN_MICROSECONDS
            and not any(map(is_loss, self.each))
        )


def is_loss(speedup: float) -> bool:
    return speedup * MAX_SLOWDOWN_ON_ONE_RECORDING < 1


def estimate(races: Sequence[Race], weights: Sequence[float]) -> Estimate:
    """Ratios of medians, weighted by the time that each recording stands for, with a 95% bootstrap interval."""
    random = np.random.default_rng(0)
    shares = np.asarray(weights, float) / sum(weights)
    baselines = np.array([np.median(race.baseline) for race in races])
    ratios = np.array([np.median(race.candidate) for race in races]) / baselines

    def resampled(times: Sequence[float]) -> np.ndarray:
        return np.asarray(np.median(random.choice(times, (_RESAMPLES, len(times))), axis=1))

    samples = 1 / (shares @ np.array([resampled(race.candidate) / resampled(race.baseline) for race in races]))
    low, high = np.percentile(samples, [2.5, 97.5])
    speedup, baseline = 1 / float(shares @ ratios), float(shares @ baselines)
    return Estimate(baseline, baseline / speedup, speedup, (float(low), float(high)), tuple((1 / ratios).tolist()))


def ratio_interval(ratios: Sequence[float]) -> tuple[float, float]:
    """The 95% interval of a geometric mean. A bootstrap would be far too narrow for a few ratios."""
    logs = np.log(ratios)
    factor = _STUDENT[max(freedom for freedom in _STUDENT if freedom < len(logs))]
    reach = factor * logs.std(ddof=1) / np.sqrt(len(logs))
    return round(float(np.exp(logs.mean() - reach)), 6), round(float(np.exp(logs.mean() + reach)), 6)
