"""Describes a built candidate to the performance model."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

from passsearch.errors import DeclinedError
from passsearch.evaluate.builder import Built
from passsearch.evaluate.targets import Sample
from passsearch.formats.recipe import Recipe
from passsearch.model.features import Features, features
from passsearch.model.memory import RecordedMemory
from passsearch.model.workload import KernelCode, Workload
from passsearch.nvidia.cubin import instruction_count

# The vendor's PTX with no directive added, which stands for the user's own kernel.
ORIGINAL = Recipe(route="vendor")
_KEPT_CHUNKS = 64


@dataclass(frozen=True)
class Appraisal:
    built: Built
    # Empty where the candidate could not be sampled; `obstacle` then says why.
    features: Features
    obstacle: str
    # What sampling cost.
    seconds: float
    workload: Workload | None = None


class Appraiser:
    """Many threads may call it."""

    def __init__(self, read_chunk: Callable[[str], bytes]) -> None:
        self._read_chunk = lru_cache(_KEPT_CHUNKS)(read_chunk)

    def appraise(self, built: Built, sample: Sample) -> Appraisal:
        started, candidate, recording = time.thread_time(), built.candidate, sample.recording
        work = None
        try:
            if not built.resources:
                raise DeclinedError("ptxas gave no figures for it")
            size = instruction_count(candidate.cubin, candidate.symbol)
            code = KernelCode(built.ptx, candidate.symbol, built.resources, size)
            work = code.workload(built.recipe, RecordedMemory(recording, self._read_chunk))
            found, obstacle = features(work, built.recipe, recording.kernel.arch), ""
        except DeclinedError as error:
            found, obstacle = {}, str(error)
        except (ArithmeticError, LookupError, TypeError, ValueError, RecursionError) as error:
            # Inline assembly can hold anything. A candidate that cannot be ranked is still timed.
            found, obstacle = {}, f"its PTX cannot be sampled ({error!r})"
        return Appraisal(replace(built, ptx=""), found, obstacle, time.thread_time() - started, work)
