"""Which variant each of a kernel's recordings would run, weighted by the time that it stands for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from passsearch.evaluate.targets import Target
from passsearch.formats.manifest import Variant
from passsearch.formats.recording import Recording
from passsearch.guard.admission import refusal
from passsearch.guard.reasons import Reason


@dataclass(frozen=True)
class Coverage:
    """Parts of the kernel's time. What they leave of 1 went to block shapes with no recording."""

    # By recipe key.
    served: dict[str, float] = field(default_factory=dict)
    # By the reason why no guard admits it.
    refused: dict[str, float] = field(default_factory=dict)

    @property
    def unrecorded(self) -> float:
        return max(0.0, 1 - sum(self.served.values()) - sum(self.refused.values()))


def cover(applied: Sequence[Variant], targets: Sequence[Target], kernel_share: float) -> Coverage:
    """`kernel_share` is on the scale of the targets' shares."""
    served: dict[str, float] = defaultdict(float)
    refused: dict[str, float] = defaultdict(float)
    whole = max(kernel_share, sum(target.share for target in targets)) or 1.0
    for target in targets if applied else ():
        weights = sum(sample.weight for sample in target.samples)
        for sample in target.samples:
            part = target.share / whole * sample.weight / weights
            if taken := next((v for v in applied if not refusal(v.guard, sample.recording)), None):
                served[taken.recipe.key] += part
            else:
                refused[_nearest_miss(applied, sample.recording)] += part
    return Coverage(dict(served), dict(refused))


def _nearest_miss(variants: Sequence[Variant], recording: Recording) -> str:
    """As the guard logs it: the refusal of the most general variant for this block shape, which is the last."""
    reasons = (refusal(variant.guard, recording) for variant in reversed(variants))
    return next((reason for reason in reasons if reason != Reason.BLOCK), Reason.BLOCK)
