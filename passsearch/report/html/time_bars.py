"""GPU time before and after tuning, as two stacked bars on one scale."""

from dataclasses import dataclass

from passsearch.report.results import ArchitectureResults, KernelResult
from passsearch.report.terminal import short_name

# As many as the style sheet has colours for.
_NAMED = 6


@dataclass(frozen=True)
class Segment:
    """`before` and `after` are shares of the plain build's GPU time."""

    name: str
    colour: str
    before: float
    after: float


def time_bars(part: ArchitectureResults) -> list[Segment]:
    def after(result: KernelResult, share: float) -> float:
        return share / (result.predicted_speedup if part.is_only_predicted else result.speedup)

    timed = [(result, result.share) for result in part.kernels if result.share]
    segments = [
        Segment(short_name(result.label or result.kernel.name), f"c{place}", share, after(result, share))
        for place, (result, share) in enumerate(timed[:_NAMED])
    ]
    if rest := timed[_NAMED:]:
        before = sum(share for _, share in rest)
        segments.append(Segment(f"{len(rest)} more", "rest", before, sum(after(*pair) for pair in rest)))
    if library := part.spending.share(part.spending.library.total()):
        segments.append(Segment("library kernels", "library", library, library))
    shown = {result.kernel.key for result, _ in timed}
    if changed := part.spending.share(sum(time for key, time in part.spending.captured.items() if key not in shown)):
        segments.append(Segment("kernels that have changed since", "changed", changed, changed))
    return segments
