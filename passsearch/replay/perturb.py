"""Other floating-point inputs for a recording. Real ones are often zeros or constants, which hide errors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passsearch.analysis.summary import FLOAT_SIZES, KernelSummary
from passsearch.formats.recording import Buffer
from passsearch.replay.executor import EXTREMES, PERTURBATIONS, Case, Inputs
from passsearch.replay.floats import Bytes, FloatRun, float_runs
from passsearch.replay.integers import IntegerRun

# A prime, so that the noise does not repeat along the rows of a matrix.
_NOISE_LENGTH = 1_000_003
# A prime too. Shuffling a million extremes for each array would take most of a recording's loading time.
_EXTREMES_LENGTH = 32_771
_SPREAD = {"scrambled": 0.5, "nudged": 2.0**-9}
# The recorded numbers that stay, for every four extreme ones.
_KEPT, _KEEP = {"tiny": 4, "non-finite": 28}, 1.0

Run = FloatRun | IntegerRun


def perturbed_runs(case: Case, buffer: Buffer) -> list[Run]:
    if case.inputs == "recorded":
        return []
    integers = (run for run in case.integers if run.address == buffer.address)
    runs: list[Run] = [*float_runs(case.recording, case.summary, buffer, writing=False), *integers]
    if not runs and _holds_its_result_already(case, buffer):
        return [IntegerRun(buffer.address, 0, 1, buffer.size, 1)]
    return runs


def _holds_its_result_already(case: Case, buffer: Buffer) -> bool:
    """A launch that stores what an earlier one stored shows its writes only on other contents."""
    recording, summary = case.recording, case.summary
    if recording.writes_memory or case.inputs != PERTURBATIONS[0]:
        return False
    slots = {slot for slot in summary.pointers if recording.buffer_of(slot) is buffer}
    return bool(slots) and slots <= set(summary.outputs)


def perturb(data: Bytes, runs: Sequence[Run], inputs: Inputs, seed: int) -> None:
    """Scrambling moves each number by up to half, and fills zeros. Nudging keeps zeros and, mostly, order.

    The extremes put denormals and both zeros, or NaNs and infinities, among the recorded numbers.
    """
    random = np.random.default_rng([seed, inputs == "nudged"])
    for run in runs:
        if isinstance(run, IntegerRun):
            run.perturb(data)
            continue
        bits, length = run.bits(data), min(run.count, _NOISE_LENGTH)
        limits = np.finfo(run.numbers(bits[:1]).dtype)
        with np.errstate(all="ignore"):
            if inputs in EXTREMES:
                factors, fill = np.ones(length, limits.dtype), _extremes(inputs, length, limits.tiny, random)
            else:
                noise = random.uniform(-1, 1, length)
                factors, fill = 1 + _SPREAD[inputs] * noise, _typical(run, bits) * (0.6 + 0.4 * noise[::-1])
            factors, filling = factors.astype(limits.dtype), run.encoded(fill)
            for start in range(0, run.count, _NOISE_LENGTH):
                part = bits[start : start + _NOISE_LENGTH]
                numbers, size = run.numbers(part), len(part)
                # What looks denormal may be an integer that the IR did not reveal, and NaNs may carry data.
                is_number, is_zero = np.isfinite(numbers) & (np.abs(numbers) >= limits.tiny), numbers == 0
                np.copyto(part, run.encoded(numbers * factors[:size]), where=is_number)
                if inputs in EXTREMES:
                    np.copyto(part, filling[:size], where=(is_number | is_zero) & (fill[:size] != _KEEP))
                elif inputs == "scrambled":
                    np.copyto(part, filling[:size], where=is_zero)


def _extremes(inputs: Inputs, length: int, tiny: float, random: np.random.Generator) -> NDArray[np.float64]:
    """Even a few elements get one of each."""
    kinds = [float(tiny), -float(tiny), -0.0, 0.0] if inputs == "tiny" else [math.nan, math.inf, -math.inf, -math.nan]
    cycle = np.resize(kinds + [_KEEP] * _KEPT[inputs], min(length, _EXTREMES_LENGTH))
    varied = np.where(cycle == _KEEP, _KEEP, cycle * random.uniform(0.1, 0.9, len(cycle)))
    return np.resize(random.permutation(varied), length)


def perturb_arguments(arguments: Sequence[bytes], summary: KernelSummary, inputs: Inputs) -> list[bytes]:
    """A factor of exactly 1 or 0 would hide which product is fused."""
    changed = [np.frombuffer(bytearray(argument), np.uint8) for argument in arguments]
    for seed, ((parameter, offset), kind) in enumerate(() if inputs in EXTREMES else summary.floats):
        perturb(changed[parameter], [FloatRun(kind, offset, FLOAT_SIZES[kind], 1)], inputs, seed)
    return [argument.tobytes() for argument in changed]


def _typical(run: FloatRun, bits: NDArray[Any]) -> float:
    sample = np.abs(run.numbers(bits[:: max(1, len(bits) // 4096)]).astype(np.float64))
    sample = sample[np.isfinite(sample) & (sample > 1e-30)]
    return float(np.median(sample)) if len(sample) else 1.0
