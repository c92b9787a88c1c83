"""Other floating-point inputs for a recording. Real ones are often zeros or constants, which hide errors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passsearch.ir.summary import FLOAT_SIZES, KernelSummary
from passsearch.replay.executor import Inputs
from passsearch.replay.floats import Bytes, FloatRun

# A prime, so that the noise does not repeat along the rows of a matrix.
_NOISE_LENGTH = 1_000_003
_SPREAD = {"scrambled": 0.5, "nudged": 2.0**-9}


def perturb(data: Bytes, runs: Sequence[FloatRun], inputs: Inputs, seed: int) -> None:
    """Scrambling moves each number by up to half, and fills zeros. Nudging keeps zeros and, mostly, order."""
    random = np.random.default_rng([seed, inputs == "nudged"])
    for run in runs:
        numbers = run.view(data)
        noise = random.uniform(-1, 1, min(run.count, _NOISE_LENGTH))
        factors = (1 + _SPREAD[inputs] * noise).astype(numbers.dtype)
        fill = (_typical(numbers) * (0.6 + 0.4 * noise[::-1])).astype(numbers.dtype)
        with np.errstate(all="ignore"):
            for start in range(0, run.count, _NOISE_LENGTH):
                part = numbers[start : start + _NOISE_LENGTH]
                # What looks denormal may be an integer that the IR did not reveal, and NaNs may carry data.
                is_number = np.isfinite(part) & (np.abs(part) >= np.finfo(part.dtype).tiny)
                np.multiply(part, factors[: len(part)], out=part, where=is_number)
                if inputs == "scrambled":
                    np.copyto(part, fill[: len(part)], where=part == 0)


def perturb_arguments(arguments: Sequence[bytes], summary: KernelSummary, inputs: Inputs) -> list[bytes]:
    """A factor of exactly 1 or 0 would hide which product is fused."""
    changed = [np.frombuffer(bytearray(argument), np.uint8) for argument in arguments]
    for seed, ((parameter, offset), kind) in enumerate(summary.floats):
        perturb(changed[parameter], [FloatRun(kind, offset, FLOAT_SIZES[kind], 1)], inputs, seed)
    return [argument.tobytes() for argument in changed]


def _typical(numbers: NDArray[Any]) -> float:
    with np.errstate(all="ignore"):
        sample = np.abs(numbers[:: max(1, len(numbers) // 4096)].astype(np.float64))
    sample = sample[np.isfinite(sample) & (sample > 1e-30)]
    return float(np.median(sample)) if len(sample) else 1.0
