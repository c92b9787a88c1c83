"""Compiles, checks and times the stored recipes again, on today's code and toolchain."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from passsearch.compile.selection import matching
from passsearch.errors import DeclinedError
from passsearch.evaluate.builder import Builder
from passsearch.evaluate.local import replaying
from passsearch.evaluate.measurer import UNJUDGED
from passsearch.evaluate.targets import Target, on_code_of, targets_of
from passsearch.evaluate.tolerances import kernel_tolerances
from passsearch.formats.capture import Identity, capability, code_store
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.manifest import Entry, Manifest, Variant
from passsearch.formats.project.tolerance import Tolerance
from passsearch.formats.results.trials import Trial
from passsearch.guard.admission import refusal
from passsearch.nvidia.assemble import Assembler
from passsearch.nvidia.cubin import has_same_code
from passsearch.processes import DEFAULT_SECONDS
from passsearch.record.promises import promises_of
from passsearch.transforms.words import describe_recipe
from passsearch.workflow.checking import title
from passsearch.workflow.upkeep.changes import Change
from passsearch.wrap.matching import toolchain_change


@dataclass(frozen=True)
class Renewal:
    change: Change
    # Whether it had to be left as it was, and a release would not apply it.
    stays_stale: bool = False


def reconfirm(inventory: Inventory, manifest: Manifest, pattern: str | None) -> Iterator[Renewal]:
    """A variant is dropped only on evidence. Where one cannot be judged, its whole entry is left as it is."""
    chosen = {kernel.identity for kernel in matching(inventory, pattern)}
    pairs = [(kernel, entry) for kernel, entry in _heirs(inventory, manifest) if kernel.identity in chosen]
    tolerances = kernel_tolerances(inventory)
    kernels = [kernel for kernel, _ in pairs]
    with contextlib.closing(Builder(inventory.workspace, kernels, inventory.captures, 1)) as builder:
        for kernel, entry in pairs:
            stored = [variant.evidence.tolerance for variant in entry.variants if variant.evidence.kind != "pinned"]
            tolerance = tolerances.get(kernel.identity, next(filter(None, stored), Tolerance()))
            yield _renewal(inventory, builder, kernel, entry, tolerance)
    heeded = {entry.kernel for _, entry in pairs}
    for entry in (entry for entry in manifest.entries if pattern is None and entry.kernel not in heeded):
        message = f"{title(entry.kernel)}, {entry.kernel.arch}: left as it is, since no current capture has its kernel"
        yield Renewal(Change(None, None, message))


def _heirs(inventory: Inventory, manifest: Manifest) -> Iterator[tuple[Kernel, Entry]]:
    """Each current kernel with its entry, or else with that of its earlier code or of a sibling architecture."""
    kernels = [k for k in inventory.kernels if not (k.capture.declined or inventory.edited_files(k.capture))]
    current, entries = {kernel.identity for kernel in kernels}, {entry.kernel: entry for entry in manifest.entries}
    namesakes: dict[tuple[str, str, int], list[Entry]] = defaultdict(list)
    for entry in manifest.entries:
        namesakes[_family(entry.kernel)].append(entry)
    # The lambdas of one function share a name, so an edited one cannot be told from the others.
    claims = Counter(_place(kernel) for kernel in kernels if kernel.identity not in entries)
    for kernel in kernels:
        identity, family = kernel.identity, namesakes[_family(kernel.identity)]
        same_code = [entry for entry in family if entry.kernel.hash == identity.hash]
        same_way = [entry for entry in family if entry.configuration == kernel.capture.configuration]
        earlier = [e for e in same_way if e.kernel.arch == identity.arch and e.kernel not in current]
        earlier = earlier or [entry for entry in same_way if entry.kernel.arch != identity.arch]
        is_certain = len(earlier) == 1 and claims[_place(kernel)] == 1
        if identity in entries:
            yield kernel, entries[identity]
        elif is_certain and earlier[0].kernel.arch == identity.arch:
            yield kernel, earlier[0]
        elif same_code or is_certain:
            yield kernel, (same_code or earlier)[0]


def _family(kernel: Identity) -> tuple[str, str, int]:
    return kernel.unit, kernel.name, capability(kernel.arch)


def _place(kernel: Kernel) -> tuple[str, ...]:
    return kernel.identity.unit, kernel.identity.name, kernel.identity.arch, kernel.capture.configuration


def _renewal(inventory: Inventory, builder: Builder, kernel: Kernel, entry: Entry, tolerance: Tolerance) -> Renewal:
    identity = kernel.identity
    # The entry for sm_90 still serves those who build for it, once sm_90a has one.
    is_replaced = entry.kernel.arch == identity.arch
    place = f"{title(identity)}, {identity.arch}" + ("" if is_replaced else f", from {entry.kernel.arch}")
    try:
        results = _confirmed(inventory, builder, kernel, entry, tolerance)
    except DeclinedError as error:
        toolchain = Assembler.of(inventory.workspace, kernel.capture).toolchain(None)
        is_stale = entry.kernel != identity or any(toolchain_change(v.toolchain, toolchain) for v in entry.variants)
        state = "still stale" if is_stale else "left as it is"
        return Renewal(Change(None, None, f"{place}: {state}, since {error}"), is_stale)
    variants = tuple(result for result in results if isinstance(result, Variant))
    new = Entry(kernel=identity, configuration=kernel.capture.configuration, variants=variants) if variants else None
    lines = (f"\n  {describe_recipe(v.recipe)}: {_outcome(v, r)}" for v, r in zip(entry.variants, results, strict=True))
    return Renewal(Change(entry if is_replaced else None, new, f"{place}:{''.join(lines)}"))


def _outcome(old: Variant, result: Variant | str) -> str:
    if isinstance(result, str):
        return f"dropped, since {result}"
    if result.evidence.kind == "pinned":
        return "compiled again; pinned, unconfirmed"
    return f"confirmed at {result.evidence.speedup:.2f}x; it was {old.evidence.speedup or 1:.2f}x"


def _confirmed(
    inventory: Inventory, builder: Builder, kernel: Kernel, entry: Entry, tolerance: Tolerance
) -> list[Variant | str]:
    """For each variant its successor, or why it has none."""
    results: dict[str, Variant | str] = {}
    timed = [variant for variant in entry.variants if variant.evidence.kind != "pinned"]
    for variant in entry.variants:
        built = builder.build(kernel.identity.key, variant.recipe, DEFAULT_SECONDS, in_whole_unit=True)
        if isinstance(built, Trial):
            raise DeclinedError(f"{describe_recipe(variant.recipe)} does not compile here: {built.detail}")
        if variant not in timed:
            results[variant.recipe.key] = built.variant(variant.evidence)
    targets = _targets(inventory, kernel) if timed else []
    places = [_place_among(targets, variant) for variant in timed]
    for place in dict.fromkeys(places):
        target = replace(targets[place], own_tolerance=tolerance)
        with replaying(inventory.workspace, builder, target, 0.0) as evaluator:
            for variant in (variant for variant, found in zip(timed, places, strict=True) if found == place):
                result = results[variant.recipe.key] = evaluator.confirm(variant.recipe)
                if isinstance(result, str) and result.startswith(UNJUDGED):
                    raise DeclinedError(result)
    return [results[variant.recipe.key] for variant in entry.variants]


def _place_among(targets: Sequence[Target], variant: Variant) -> int:
    for place, target in enumerate(targets):
        if any(not refusal(variant.guard, sample.recording) for sample in target.samples):
            return place
    raise DeclinedError(f"no recording has a launch for {describe_recipe(variant.recipe)}; run `passsearch record`")


def _targets(inventory: Inventory, kernel: Kernel) -> list[Target]:
    """Launches of the same PTX, on any architecture. The baseline is the machine code that is built now."""
    own, capture, code = kernel.identity, kernel.capture, code_store(inventory.workspace)
    recorded = (next(iter(recordings.values())).kernel for recordings in inventory.recordings.values())
    alike = [other for other in recorded if (other.unit, other.name, other.hash) == (own.unit, own.name, own.hash)]
    if not (alike and capture.cubin):
        raise DeclinedError("this code has no recording; run `passsearch record`")
    targets = targets_of(inventory, kernel, (own if own in alike else alike[0]).key)
    targets = [replace(target, promises=promises_of(inventory)[own]) for target in targets]
    if not capture.relocatable:
        return [on_code_of(kernel, target) for target in targets]
    # Under separate compilation, the code that runs is the linker's, which only a recording holds.
    recordings = (sample.recording for target in targets for sample in target.samples)
    if not all(has_same_code(code.get(capture.cubin), code.get(r.cubin), r.symbol) for r in recordings):
        raise DeclinedError("its recordings hold other machine code; run `passsearch clean --recordings` and `record`")
    return targets
