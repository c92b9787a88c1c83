"""The relative error between two versions of a buffer. Only floating-point numbers may differ."""

import math
import sys
from collections.abc import Sequence

import numpy as np

from passsearch.replay.floats import Bytes, FloatRun

_SLAB = 1 << 20


def relative_error(expected: Bytes, actual: Bytes, runs: Sequence[FloatRun], give_up_above: float) -> float:
    """0 if the bits are equal, NaNs aside; infinite for a changed integer or a new NaN or infinity.

    An element's error is relative to its own size or its array's mean size, whichever is larger, so that
    a sum which cancels to almost nothing does not count as all wrong. `actual` is overwritten.
    """
    worst = 0.0
    with np.errstate(all="ignore"):
        for run in runs:
            wanted, found = run.view(expected), run.view(actual)
            sample = np.abs(wanted[:: max(1, run.count // _SLAB)].astype(np.float64))
            sample = sample[np.isfinite(sample)]
            floor = max(float(sample.mean()) if len(sample) else 0.0, sys.float_info.min)
            bits = f"u{wanted.itemsize}"
            for start in range(0, run.count, _SLAB):
                good, ours = wanted[start : start + _SLAB], found[start : start + _SLAB]
                differs = (good.view(bits) != ours.view(bits)) & ~(np.isnan(good) & np.isnan(ours))
                if differs.any():
                    reference = good[differs].astype(np.float64)
                    errors = np.abs(ours[differs] - reference) / np.maximum(np.abs(reference), floor)
                    worst = max(
                        worst,
                        sys.float_info.min,
                        float(np.nan_to_num(errors, nan=math.inf, posinf=math.inf).max()),
                    )
                    if worst > give_up_above:
                        return worst
                ours.view(bits)[:] = good.view(bits)
    return worst if np.array_equal(expected, actual) else math.inf
