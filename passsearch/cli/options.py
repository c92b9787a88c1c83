"""Options that several commands share, and the parsing of their values."""

import re
from pathlib import Path
from typing import Annotated

import typer

from passsearch.errors import UsageError
from passsearch.formats.project.duration import seconds_in
from passsearch.formats.project.tolerance import check_rtol as check_rtol

_BYTES = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}

ManifestOption = Annotated[
    Path | None, typer.Option("--manifest", metavar="F", help="Default: passsearch.json in the project root.")
]
LauncherOption = Annotated[str, typer.Option(metavar="CMD", help='Starts the application, as in "srun -n 8".')]
CommandArgument = Annotated[
    list[str], typer.Argument(metavar="-- APP [ARG]...", help="The application and its arguments.")
]
PatternArgument = Annotated[
    str, typer.Argument(metavar="RE", help="A regular expression for kernel names, a label or a source file.")
]
KernelOption = Annotated[str | None, typer.Option(metavar="RE", help="Only kernels whose name matches.")]
BudgetOption = Annotated[str | None, typer.Option(metavar="T", help="Wall time for tuning, as in 90s, 5m or 1h.")]
RtolOption = Annotated[
    float | None, typer.Option(metavar="X", help="Relative error allowed in floating-point results.")
]
MinShareOption = Annotated[
    float | None, typer.Option(metavar="X", min=0, max=1, help="Skip kernels with less of the GPU time. Default: 0.01.")
]
BundleOption = Annotated[
    bool, typer.Option("--bundle", help="Also write the variants' PTX, so that release builds need no LLVM.")
]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Say what would change, and write nothing.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
CompareOption = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="A file that both builds write, and must write alike."),
]
CheckOption = Annotated[
    str | None,
    typer.Option(metavar="CMD", help="Judges each run, in place of comparing output. It reads the output."),
]
RepeatOption = Annotated[
    int, typer.Option(metavar="N", min=1, help="Rounds of both runs; two or more give an interval.")
]
MinSpeedupOption = Annotated[
    float | None, typer.Option(metavar="X", help="Fail if kernel time, or its interval's lower end, gains less.")
]
IgnoreOption = Annotated[list[str] | None, typer.Option(metavar="RE", help="Output lines to skip, such as timings.")]


def parse_seconds(text: str, option: str = "--budget") -> float:
    try:
        return seconds_in(text)
    except ValueError as error:
        raise UsageError(f"{option} {error}.") from error


def parse_bytes(text: str) -> int:
    size = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([kmgt]?)i?b?", text.lower())
    if not size or not float(size[1]):
        raise UsageError(f"--max-size {text!r} is not a size. Write it as in 500M or 16G.")
    return min(int(float(size[1]) * _BYTES[size[2]]), 1 << 62)


def parse_integers(text: str, option: str) -> list[int]:
    if not re.fullmatch(r"\d{1,9}(,\d{1,9})*", text, re.ASCII):
        raise UsageError(f"{option} {text!r} is not a list of whole numbers. Write it as in 32,8,1.")
    return [int(part) for part in text.split(",")]


def parse_assignments(texts: list[str], option: str) -> dict[str, int]:
    values = {}
    for part in (part for text in texts for part in text.split(",")):
        if not (found := re.fullmatch(r"(\w+)=(-?\d{1,19})", part, re.ASCII)):
            raise UsageError(f"{option} {part!r} is not a name with a whole number. Write it as in TILE=32.")
        values[found[1]] = int(found[2])
    return values
