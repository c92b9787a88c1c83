"""Tables for the terminal. Names and notes are data, so they never pass through Rich's markup."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from passsearch.formats.inventory import Inventory
from passsearch.formats.kernel_names import short_name as short_name
from passsearch.formats.manifest import Evidence
from passsearch.formats.results.profile import Profile
from passsearch.nvidia.names import stable_name
from passsearch.report.kernels import KernelRow
from passsearch.report.results import ArchitectureResults, Results
from passsearch.transforms.words import describe_recipe, recipe_advice

_PIPE_WIDTH = 200


def console() -> Console:
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else _PIPE_WIDTH)


def say(text: str, style: str = "") -> None:
    console().print(text, style=style, soft_wrap=True)


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """A column whose name starts with `>` is set flush right."""
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in columns:
        result.add_column(column.lstrip(">"), justify="right" if column.startswith(">") else "left", overflow="fold")
    for row in rows:
        result.add_row(*(Text(printable(cell)) for cell in row))
    return result


def print_kernels(rows: Sequence[KernelRow]) -> None:
    cells = [
        (
            row.label or "(whole file)",
            row.source,
            row.arch,
            percent(row.share),
            row.route or "no",
            row.reason,
        )
        for row in rows
    ]
    console().print(table(("kernel", "source", "arch", ">GPU time", "tunable", "note"), cells))


def print_profile(profile: Profile, inventory: Inventory) -> None:
    times: Counter[tuple[str, str]] = Counter()
    launches: Counter[tuple[str, str]] = Counter()
    for row in profile.rows:
        times[row.symbol, row.kernel] += row.nanoseconds
        launches[row.symbol, row.kernel] += row.launches
    skips = {skip.symbol: skip.reason for skip in profile.skips}
    rows = [
        (
            short_name(stable_name(symbol)),
            percent(time / (times.total() or 1)),
            f"{launches[symbol, key]:,}",
            str(len(inventory.recordings.get(key, ()))),
            skips.get(symbol, "" if key else "not captured, as with a library's kernel"),
        )
        for (symbol, key), time in times.most_common()
    ]
    console().print(table(("kernel", ">GPU time", ">launches", ">recordings", "note"), rows))


def roughly(speedup: float) -> float:
    """A prediction is good for two digits at most."""
    return float(f"{speedup:.2g}")


def print_results(results: Results) -> None:
    for part in results.architectures:
        if len(results.architectures) > 1:
            say(printable(", ".join((part.arch, *part.gpus))), "bold")
        _print_architecture(part)
    if not results.architectures:
        say("No kernel has an entry or a recording.")


def _print_architecture(part: ArchitectureResults) -> None:
    rows = []
    for result in part.kernels:
        lead = (short_name(result.label or result.kernel.name), percent(result.share), str(result.trials or ""))
        for variant in result.variants:
            rows.append((*lead, *_evidence_cells(variant.evidence), describe_recipe(variant.recipe)))
            rows += [("", "", "", "", "", "", advice) for advice in recipe_advice(variant.recipe)]
            lead = ("  otherwise", "", "")
        offer = ""
        if result.offer:
            offer = f"--rtol {result.offer.rtol:g} would give about {result.offer.speedup:.2f}x (unconfirmed)"
        if note := "; ".join(filter(None, (result.note, offer, result.distance_words))):
            rows.append((*(("", "", "") if result.variants else lead), "", "", "", note))
    columns = ("kernel", ">GPU time", ">trials", ">speed-up", ">microseconds", "evidence", "recipe")
    console().print(table(columns, rows))
    if (projected := part.projected_speedup) and not part.is_only_predicted:
        say(f"Projected from replay: {projected:.2f}x in total kernel time. `passsearch verify` measures the build.")
    if predicted := part.predicted_speedup:
        say(f"Predicted by the model: about {roughly(predicted):g}x in total kernel time.")
    if any(variant.evidence.kind == "predicted" for result in part.kernels for variant in result.variants):
        say(
            "A build takes predicted variants only with PASSSEARCH_PREDICTED=1. `tune` on a GPU confirms or drops them."
        )
    if measured := part.measured_speedup:
        say(f"Measured by the last `passsearch verify`: {measured:.2f}x in total kernel time.")


def _evidence_cells(evidence: Evidence) -> tuple[str, str, str]:
    if evidence.kind != "measured" or not evidence.speedup:
        return f"about {evidence.speedup:g}x" if evidence.speedup else "", "", f"{evidence.kind}, unconfirmed"
    return (
        f"{evidence.speedup:.2f}x",
        f"{evidence.baseline_us} -> {evidence.variant_us}",
        f"{evidence.tolerance or 'bit-exact'} on {evidence.gpu}",
    )
