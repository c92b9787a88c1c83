"""What the manifest and the last search say about each kernel."""

from dataclasses import dataclass
from typing import Any

from passsearch.formats.capture import Identity
from passsearch.formats.inventory import Inventory, load_folder
from passsearch.formats.manifest import Manifest, Variant
from passsearch.formats.verdict import ToleranceOffer, Verdict


@dataclass(frozen=True)
class KernelResult:
    kernel: Identity
    share: float | None
    variants: tuple[Variant, ...]
    trials: int
    note: str
    offer: ToleranceOffer | None
    label: str

    @property
    def speedup(self) -> float:
        evidence = self.variants[0].evidence if self.variants else None
        return (evidence.speedup or 1.0) if evidence and evidence.kind == "measured" else 1.0


@dataclass(frozen=True)
class Results:
    kernels: list[KernelResult]

    @property
    def projected_speedup(self) -> float | None:
        """Of all GPU time, if every launch takes its kernel's first variant. `verify` measures the real one."""
        if not any(result.share for result in self.kernels):
            return None
        return 1 / (1 - sum((result.share or 0) * (1 - 1 / result.speedup) for result in self.kernels))

    def fields(self) -> dict[str, Any]:
        kernels = [
            {
                **result.kernel.model_dump(),
                "share": result.share,
                "trials": result.trials,
                "note": result.note,
                "tolerance_offer": result.offer and result.offer.model_dump(),
                "variants": [variant.model_dump(mode="json") for variant in result.variants],
            }
            for result in self.kernels
        ]
        return {"projected_speedup": self.projected_speedup, "kernels": kernels}


def gather(inventory: Inventory, manifest: Manifest) -> Results:
    verdicts = {v.kernel: v for v in load_folder(inventory.workspace.trials, Verdict).values()}
    captured = [kernel.identity for kernel in inventory.kernels]
    launched = [identity for identity in captured if identity.key in inventory.time_shares or identity in verdicts]
    skips = {skip.kernel: skip.reason for profile in inventory.profiles for skip in profile.skips}
    results = []
    for identity in dict.fromkeys([*(entry.kernel for entry in manifest.entries), *launched]):
        entry, verdict = manifest.entry_for(identity), verdicts.get(identity)
        note = verdict.note if verdict else "" if entry else "not searched"
        if not (verdict or entry) and identity.key in skips and identity.key not in inventory.recordings:
            note = f"not recorded: {skips[identity.key]}"
        if identity not in captured and any((o.unit, o.arch) == (identity.unit, identity.arch) for o in captured):
            note = "stale: no captured kernel has this code"
        share = inventory.time_shares.get(identity.key) if identity in captured else None
        variants = entry.variants if entry else ()
        verdict = verdict or Verdict(kernel=identity)
        results.append(KernelResult(identity, share, variants, verdict.trials, note, verdict.offer, verdict.label))
    return Results(sorted(results, key=lambda result: -(result.share or 0)))
