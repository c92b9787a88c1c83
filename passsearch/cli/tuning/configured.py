"""Joins the command line with passsearch.toml. An option that is given wins."""

from pathlib import Path

from passsearch.cli import options
from passsearch.formats.project.settings import TuneSettings, VerifySettings
from passsearch.workflow.verify import Comparison


def tuning(
    shared: TuneSettings, kernel: str | None, budget: str | None, rtol: float | None, min_share: float | None
) -> TuneSettings:
    if budget is not None:
        options.parse_seconds(budget)
    if kernel is not None:
        options.check_pattern(kernel)
    if rtol is not None:
        options.check_rtol(rtol)
    given = {"kernel": kernel, "budget": budget, "rtol": rtol, "min_share": min_share}
    return shared.model_copy(update={name: value for name, value in given.items() if value is not None})


def comparison(
    shared: VerifySettings, compare: list[Path] | None, check: str | None, ignore: list[str] | None
) -> Comparison:
    return Comparison(compare or list(map(Path, shared.compare)), check, ignore or shared.ignore)
