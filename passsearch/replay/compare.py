"""The relative error between two versions of a buffer. Only floating-point numbers may differ."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passsearch.formats.project.tolerance import LEAST_ERROR
from passsearch.replay.floats import Bytes, FloatRun

_SLAB = 1 << 20


def relative_error(
    expected: Bytes, actual: Bytes, runs: Sequence[FloatRun], give_up_above: float, atol: float = 0.0
) -> float:
    """0 if the bits are equal, NaNs aside; infinite for a changed integer or a new NaN or infinity.

    An element's error is relative to its own size or its array's typical size, whichever is larger, so that
    a sum which cancels to almost nothing does not count as all wrong. A difference of at most `atol` counts as the
    least error there is. `actual` is overwritten.
    """
    worst = 0.0
    with np.errstate(all="ignore"):
        for run in runs:
            wanted, found, floor = run.bits(expected), run.bits(actual), 0.0
            for start in range(0, run.count, _SLAB):
                good, ours = wanted[start : start + _SLAB], found[start : start + _SLAB]
                differs = good != ours
                reference, result = (run.numbers(bits[differs]).astype(np.float64) for bits in (good, ours))
                if (counts := ~(np.isnan(reference) & np.isnan(result))).any():
                    floor = floor or _typical_size(run.numbers(wanted[:: max(1, run.count // _SLAB) | 1]))
                    gaps = np.abs(result - reference)
                    errors = np.where(gaps <= atol, 0.0, gaps / np.maximum(np.abs(reference), floor))[counts]
                    worst = max(worst, LEAST_ERROR, float(np.nan_to_num(errors, nan=math.inf, posinf=math.inf).max()))
                    if worst > give_up_above:
                        return worst
                ours[:] = good
    return worst if np.array_equal(expected, actual) else math.inf


def _typical_size(numbers: NDArray[Any]) -> float:
    """The lower quartile, of the sizes above zero or of the distinct ones. Sentinels, however many, lift only one."""
    sizes = np.abs(numbers[np.isfinite(numbers)])
    samples = (sample for sample in (np.unique(sizes), np.sort(sizes[sizes > 0])) if len(sample))
    return max(LEAST_ERROR, min((float(sample[(len(sample) - 1) // 4]) for sample in samples), default=0))
