"""What the manifest, the last search and the last `verify` say about each kernel."""

import contextlib
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from passsearch.errors import PassSearchError
from passsearch.evaluate.targets import Target, find_targets, for_other_architectures
from passsearch.formats.capture import Identity, capability
from passsearch.formats.inventory import Inventory, load_folder
from passsearch.formats.manifest import Manifest, Variant
from passsearch.formats.results.verdict import Distance, ToleranceOffer, Verdict
from passsearch.formats.results.verification import VerifiedKernel, VerifiedRun
from passsearch.model.headroom import distance_words
from passsearch.report.coverage import Coverage, cover
from passsearch.report.spending import Spending, gpu_architecture, spending_by_architecture
from passsearch.wrap.matching import is_wanted

NOT_SEARCHED = "not searched"
_STALE = "stale: no captured kernel has this code"


@dataclass(frozen=True)
class KernelResult:
    kernel: Identity
    # Of the GPU time on its own architecture.
    share: float | None
    variants: tuple[Variant, ...]
    trials: int
    note: str
    offer: ToleranceOffer | None
    label: str
    contributions: dict[str, dict[str, float]]
    targets: tuple[Target, ...]
    # On the scale of the targets' shares.
    time_share: float
    distance: Distance | None = None

    @property
    def distance_words(self) -> str:
        if not self.distance:
            return ""
        return "once tuned, " * self.has_measured_variant + distance_words(self.distance.limit, self.distance.times)

    @cached_property
    def coverage(self) -> Coverage:
        return cover(list(filter(is_wanted, self.variants)), self.targets, self.time_share)

    @property
    def is_stale(self) -> bool:
        return self.note == _STALE

    @property
    def has_measured_variant(self) -> bool:
        return not self.is_stale and any(variant.evidence.kind == "measured" for variant in self.variants)

    def served_by(self, variant: Variant) -> float:
        return self.coverage.served.get(variant.recipe.key, 0.0)

    @property
    def main_variant(self) -> Variant | None:
        """The one that serves the most recorded time, else the first."""
        return max(self.variants, key=self.served_by, default=None)

    @property
    def speedup(self) -> float:
        """Over all of its time. Only measured variants count, and only where their guards admit a recording."""
        measured = (variant for variant in self.variants if variant.evidence.kind == "measured")
        return 1 / (1 - sum(self.served_by(v) * (1 - 1 / (v.evidence.speedup or 1)) for v in measured))

    @property
    def predicted_speedup(self) -> float:
        """Over all of its time, if a build took its predicted variants."""
        predicted = [variant for variant in self.variants if variant.evidence.kind == "predicted"]
        served = cover(predicted, self.targets, self.time_share).served
        return 1 / (1 - sum(served.get(v.recipe.key, 0) * (1 - 1 / (v.evidence.speedup or 1)) for v in predicted))


@dataclass(frozen=True)
class ArchitectureResults:
    arch: str
    kernels: list[KernelResult]
    spending: Spending
    verified: VerifiedRun | None

    @property
    def gpus(self) -> list[str]:
        timed = (variant.evidence.gpu for result in self.kernels for variant in result.variants)
        return list(dict.fromkeys(filter(None, (*timed, *self.spending.gpus))))

    @property
    def projected_speedup(self) -> float | None:
        """Of all GPU time, from replays. `verify` measures the real one."""
        if not any(result.share for result in self.kernels):
            return None
        return 1 / (1 - sum((result.share or 0) * (1 - 1 / result.speedup) for result in self.kernels))

    @property
    def is_only_predicted(self) -> bool:
        return {variant.evidence.kind for result in self.kernels for variant in result.variants} == {"predicted"}

    @property
    def predicted_speedup(self) -> float | None:
        """Of all GPU time, by the model. It stands in for the projection where nothing was timed."""
        if not (self.is_only_predicted and any(result.share for result in self.kernels)):
            return None
        return 1 / (1 - sum((result.share or 0) * (1 - 1 / result.predicted_speedup) for result in self.kernels))

    @property
    def measured_speedup(self) -> float | None:
        return self.verified.speedup if self.verified and self.verified.passed else None

    def verified_times(self, result: KernelResult) -> VerifiedKernel | None:
        kernels = self.verified.kernels if self.verified else ()
        return next((times for times in kernels if times.name == result.kernel.name), None)


@dataclass(frozen=True)
class Results:
    architectures: list[ArchitectureResults]
    # The rows of the CSV, where one was written.
    exported_trials: int = 0

    @property
    def kernels(self) -> list[KernelResult]:
        return [result for part in self.architectures for result in part.kernels]

    @property
    def projected_speedup(self) -> float | None:
        """None where several architectures have one, since theirs do not add up."""
        projections = [part.projected_speedup for part in self.architectures if part.projected_speedup]
        return projections[0] if len(projections) == 1 else None

    def fields(self) -> dict[str, Any]:
        architectures = [
            {
                "arch": part.arch,
                "gpus": part.gpus,
                "projected_speedup": part.projected_speedup,
                "predicted_speedup": part.predicted_speedup,
                "measured_speedup": part.measured_speedup,
            }
            for part in self.architectures
        ]
        kernels = [
            {
                **result.kernel.model_dump(),
                "share": result.share,
                "trials": result.trials,
                "note": result.note,
                "tolerance_offer": result.offer and result.offer.model_dump(),
                "estimated_distance": result.distance and result.distance.model_dump(),
                "contributions": result.contributions,
                "variants": [variant.model_dump(mode="json") for variant in result.variants],
            }
            for result in self.kernels
        ]
        return {"projected_speedup": self.projected_speedup, "architectures": architectures, "kernels": kernels}


def gather(inventory: Inventory, manifest: Manifest) -> Results:
    verdicts = {v.kernel: v for v in load_folder(inventory.workspace.trials, Verdict).values()}
    entries = {entry.kernel: entry for entry in manifest.entries}
    captured = {kernel.identity: kernel for kernel in inventory.kernels}
    units = {(identity.unit, identity.arch) for identity in captured}
    launched = [i for i in captured if i.key in inventory.time_shares or i.key in inventory.recordings or i in verdicts]
    skips = {skip.kernel: skip.reason for profile in inventory.profiles for skip in profile.skips}
    spendings = spending_by_architecture(inventory.profiles, [*captured, *entries, *verdicts])
    targets = _targets_by_kernel(inventory)
    grouped: dict[str, list[KernelResult]] = defaultdict(list)
    for identity in dict.fromkeys([*entries, *launched]):
        key, entry, verdict = identity.key, entries.get(identity), verdicts.get(identity)
        note = verdict.note if verdict else "" if entry else captured[identity].capture.declined or NOT_SEARCHED
        if not (verdict or entry) and key in skips and key not in inventory.recordings:
            note = f"not recorded: {skips[key]}"
        if identity not in captured and (identity.unit, identity.arch) in units:
            note = _STALE
        ran_on = [arch for arch, spending in spendings.items() if key in spending.captured]
        arch = min(ran_on, key=capability, default=gpu_architecture(identity.arch))
        share = spendings[arch].share(spendings[arch].captured[key]) if ran_on and identity in captured else None
        variants = entry.variants if entry else ()
        verdict = verdict or Verdict(kernel=identity)
        result = KernelResult(
            kernel=identity,
            share=share,
            variants=variants,
            trials=verdict.trials,
            note=note,
            offer=verdict.offer,
            label=verdict.label,
            contributions=verdict.contributions,
            targets=tuple(targets[key]),
            time_share=inventory.time_shares.get(key, 0.0),
            distance=verdict.distance,
        )
        grouped[arch].append(result)
    runs = _verified_runs(inventory, manifest)
    return Results(
        [
            ArchitectureResults(
                arch,
                sorted(grouped[arch], key=lambda result: -(result.share or 0)),
                spendings.get(arch, Spending()),
                runs.get(arch),
            )
            for arch in sorted(grouped, key=capability)
        ]
    )


def _targets_by_kernel(inventory: Inventory) -> dict[str, list[Target]]:
    targets: dict[str, list[Target]] = defaultdict(list)
    # A manifest can be reported with no captures or recordings.
    with contextlib.suppress(PassSearchError):
        recorded = find_targets(inventory, None)
        for target in (*recorded, *for_other_architectures(inventory, recorded)):
            targets[target.kernel.identity.key].append(target)
    return targets


def _verified_runs(inventory: Inventory, manifest: Manifest) -> dict[str, VerifiedRun]:
    """The latest for each architecture. A run on an unknown GPU counts only if the manifest leaves no doubt."""
    tuned = {gpu_architecture(entry.kernel.arch) for entry in manifest.entries}
    sole = min(tuned) if len(tuned) == 1 else ""
    runs = load_folder(inventory.workspace.verifications, VerifiedRun).values()
    return {run.arch or sole: run for run in runs if run.describes(manifest)}
