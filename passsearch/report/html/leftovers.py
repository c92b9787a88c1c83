"""The speed that is left on the table, and how to get it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from passsearch.formats.capture import Capture
from passsearch.report.html.inspection import Inspections, Unavailable
from passsearch.report.results import NOT_SEARCHED, ArchitectureResults, KernelResult
from passsearch.report.spending import gpu_architecture
from passsearch.report.terminal import short_name

# A guard that turns down less than this is not worth a mention.
_NOTABLE = 0.05

_TOLERANCE = "A tolerance would buy more"
_GUARDS = "Launches that run the original"
_STALE = "Stale variants"
_UNCONFIRMED = "Unconfirmed variants"
_UNRECORDED = "Not recorded"
_UNSEARCHED = "Not searched"
_NO_WIN = "Searched, with no win"
_PASSED_THROUGH = "Files that went to the compiler untouched"
_LIBRARY = "Library kernels"

# Backticks mark what the page sets as code.
_REMEDIES = {
    _TOLERANCE: "If results may differ in their last digits, run `passsearch tune --rtol X`.",
    _GUARDS: "Run `passsearch record` on these inputs and `passsearch tune` again. "
    "Where pointers share an allocation, allocate the arrays apart.",
    _STALE: "A release build with this host's tools leaves these out. Run `passsearch reconfirm`, `tune` or `prune`.",
    _UNCONFIRMED: "They count for nothing in the projection. `passsearch tune` measures their recipes.",
    _UNRECORDED: "Run `passsearch record` again: with a wider `--kernel`, or a larger `--max-size` or `--wait` "
    "if the reason names one. `passsearch pin` needs no recording.",
    _UNSEARCHED: "`passsearch tune --kernel RE` searches a kernel whatever its share; `--min-share 0` searches all.",
    _NO_WIN: "`passsearch tune` with a larger `--budget` goes on from these trials.",
    _PASSED_THROUGH: "Their kernels cannot be tuned until the reason is gone.",
    _LIBRARY: "They were not compiled through the wrapper. If you have their source, build it with `passsearch-cc`.",
}


@dataclass(frozen=True)
class Leftover:
    name: str
    share: float | None
    finding: str
    # Empty unless the page has a section for it.
    kernel_key: str = ""


@dataclass(frozen=True)
class Topic:
    title: str
    remedy: str
    leftovers: list[Leftover]

    @property
    def share(self) -> float:
        return sum(leftover.share or 0 for leftover in self.leftovers)


def find_leftovers(part: ArchitectureResults, inspections: Inspections, captures: Sequence[Capture]) -> list[Topic]:
    found: dict[str, list[Leftover]] = {title: [] for title in _REMEDIES}
    for result in part.kernels:
        name = short_name(result.label or result.kernel.name)
        for title, finding in _findings(part, result, inspections):
            found[title].append(Leftover(name, result.share, finding, result.kernel.key))
    untouched = (c for c in captures if c.declined and not c.kernels)
    reasons = {(c.unit, c.declined) for c in untouched if gpu_architecture(c.arch or part.arch) == part.arch}
    found[_PASSED_THROUGH] = [Leftover(unit, None, reason) for unit, reason in sorted(reasons)]
    library = part.spending.library.most_common()
    found[_LIBRARY] = [Leftover(short_name(name), part.spending.share(time), "") for name, time in library]
    return [Topic(title, _REMEDIES[title], leftovers) for title, leftovers in found.items() if leftovers]


def _findings(part: ArchitectureResults, result: KernelResult, inspections: Inspections) -> Iterator[tuple[str, str]]:
    if offer := result.offer:
        yield (
            _TOLERANCE,
            f"about {offer.speedup:.2f}\N{MULTIPLICATION SIGN} with --rtol {offer.rtol:g}, from one unconfirmed trial",
        )
    if not result.variants:
        if result.trials:
            yield _NO_WIN, f"{result.note or 'it has no entry in this manifest'} ({result.trials:,} trials)"
        elif not result.targets:
            reason = "no launch was saved" if result.note == NOT_SEARCHED else result.note
            yield _UNRECORDED, reason.removeprefix("not recorded: ")
        else:
            filtered = "it is below --min-share or outside --kernel, or tune has not run"
            yield _UNSEARCHED, filtered if result.note == NOT_SEARCHED else result.note
        return
    inspected = (inspections[result.kernel.key, variant.recipe.key] for variant in result.variants)
    if stale := next((found for found in inspected if isinstance(found, Unavailable) and found.is_stale), None):
        yield _STALE, stale.reason
    if misses := list(_misses(part, result)):
        yield _GUARDS, "; ".join(misses)
    if kinds := {variant.evidence.kind for variant in result.variants} - {"measured"}:
        yield _UNCONFIRMED, " and ".join(sorted(kinds))


def _misses(part: ArchitectureResults, result: KernelResult) -> Iterator[str]:
    times, coverage = part.verified_times(result), result.coverage
    if times and (missed := times.launches - times.variant_launches) > _NOTABLE * times.launches:
        yield f"in verify, {missed:,} of {times.launches:,} launches took no variant"
        yield from (f"{count:,} since {reason}" for reason, count in times.refusals.items())
    for reason, refused in coverage.refused.items():
        yield f"no guard admits {refused:.0%} of its recorded time: {reason}"
    if result.share and not result.targets:
        yield "it has no recording, so the projection counts no gain"
    elif (coverage.served or coverage.refused) and coverage.unrecorded > _NOTABLE:
        yield f"{coverage.unrecorded:.0%} of its time is in block shapes that were not recorded"
