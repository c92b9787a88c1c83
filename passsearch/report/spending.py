"""Where the GPU time went, kept apart for each architecture that the application was recorded on."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from passsearch.formats.capture import Identity, capability
from passsearch.formats.results.profile import Profile
from passsearch.nvidia.names import stable_name


@dataclass
class Spending:
    """Nanoseconds: by identity key for captured kernels, and by name for the others."""

    gpus: list[str] = field(default_factory=list)
    captured: Counter[str] = field(default_factory=Counter)
    library: Counter[str] = field(default_factory=Counter)

    @property
    def total(self) -> int:
        return self.captured.total() + self.library.total()

    def share(self, nanoseconds: int) -> float:
        return nanoseconds / (self.total or 1)


def gpu_architecture(arch: str) -> str:
    """`sm_90a` and `compute_90` run on the same GPU as `sm_90`."""
    return f"sm_{capability(arch)}"


def spending_by_architecture(profiles: Sequence[Profile], kernels: Iterable[Identity]) -> dict[str, Spending]:
    known = {identity.key: capability(identity.arch) for identity in kernels}
    # A GPU also runs code for older architectures, so the newest in a profile is its own.
    own = [max((known.get(row.kernel, 0) for row in profile.rows), default=0) for profile in profiles]
    by_gpu = {profile.gpu: found for profile, found in zip(profiles, own, strict=True) if found}
    spendings: dict[str, Spending] = defaultdict(Spending)
    for profile, found in zip(profiles, own, strict=True):
        if not (number := found or by_gpu.get(profile.gpu)):
            continue
        spending = spendings[f"sm_{number}"]
        if profile.gpu and profile.gpu not in spending.gpus:
            spending.gpus.append(profile.gpu)
        for row in profile.rows:
            if row.kernel:
                spending.captured[row.kernel] += row.nanoseconds
            else:
                spending.library[stable_name(row.symbol)] += row.nanoseconds
    return dict(spendings)
