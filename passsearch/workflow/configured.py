"""Joins a caller's options with passsearch.toml. An option that is given wins."""

import os
from collections.abc import Sequence
from pathlib import Path

from passsearch.errors import UsageError
from passsearch.formats.project.duration import seconds_in
from passsearch.formats.project.patterns import compile_pattern
from passsearch.formats.project.settings import TuneSettings, VerifySettings
from passsearch.formats.project.tolerance import check_rtol
from passsearch.search.tuner import TuneOptions
from passsearch.workflow.verify import Comparison


def tuning(
    shared: TuneSettings,
    kernel: str | None,
    budget: float | str | None,
    rtol: float | None,
    min_share: float | None,
    default_budget: str,
) -> TuneOptions:
    try:
        seconds = seconds_in((shared.budget or default_budget) if budget is None else str(budget))
    except ValueError as error:
        raise UsageError(f"--budget {error}.") from error
    try:
        compile_pattern(kernel or "")
    except ValueError as error:
        raise UsageError(f"--kernel {error}.") from error
    if min_share is not None and not 0 <= min_share <= 1:
        raise UsageError(f"--min-share {min_share} is not from 0 to 1.")
    return TuneOptions(
        kernel=shared.kernel if kernel is None else kernel,
        seconds=seconds,
        rtol=shared.rtol if rtol is None else check_rtol(rtol),
        min_share=shared.min_share if min_share is None else min_share,
    )


def comparison(
    shared: VerifySettings,
    compare: Sequence[str | os.PathLike[str]] | None,
    check: str | None,
    ignore: Sequence[str] | None,
    repeat: int,
    min_speedup: float | None,
) -> Comparison:
    # Each letter of one text would be a pattern, and mask nearly every line.
    if isinstance(ignore, str) or isinstance(compare, str):
        raise UsageError("`ignore` and `compare` take lists.")
    return Comparison(list(map(Path, compare or shared.compare)), check, ignore or shared.ignore, repeat, min_speedup)
