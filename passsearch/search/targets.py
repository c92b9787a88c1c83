"""What is searched: a kernel with one block shape, and the recordings that stand for its launches."""

from collections import defaultdict
from dataclasses import dataclass

from passsearch.errors import PassSearchError
from passsearch.formats.document import Dim3
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.recording import Recording
from passsearch.record.selection import class_times, rank


@dataclass(frozen=True)
class Sample:
    name: str
    recording: Recording
    # The GPU time that this recording stands for, in any unit.
    weight: float


@dataclass(frozen=True)
class Target:
    kernel: Kernel
    block: Dim3
    share: float
    # The most telling first.
    samples: tuple[Sample, ...]

    @property
    def key(self) -> str:
        return f"{self.kernel.identity.key}.{'x'.join(map(str, self.block))}"


def find_targets(inventory: Inventory, pattern: str | None) -> list[Target]:
    """In order of their share of the GPU time."""
    kernels = [kernel for kernel in inventory.matching(pattern) if not kernel.capture.declined]
    targets = [target for kernel in kernels for target in _targets_of(inventory, kernel)]
    if not targets:
        outdated = "The kernels have changed since they were recorded. " if inventory.recordings and not pattern else ""
        raise PassSearchError(
            f"there is no recording of {'a matching' if pattern else 'any captured'} kernel. "
            f"{outdated}Run `passsearch record -- APP` on a GPU host."
        )
    return sorted(targets, key=lambda target: -target.share)


def _targets_of(inventory: Inventory, kernel: Kernel) -> list[Target]:
    key = kernel.identity.key
    times = class_times(inventory.profiles, key)
    ranked = rank([(path.stem, recording) for path, recording in inventory.recordings.get(key, {}).items()], times)
    by_block: dict[Dim3, list[Sample]] = defaultdict(list)
    for name, recording in ranked:
        size = recording.launch.size_class
        alike = sum(other.launch.size_class == size for _, other in ranked)
        by_block[recording.launch.block].append(Sample(name, recording, (times[size] or 1) / alike))
    # A run that was killed leaves recordings but no profile; its kernels count as equal.
    share = inventory.time_shares.get(key, 1 / max(1, len(inventory.recordings)))
    targets = []
    for block, samples in by_block.items():
        part = sum(time for (shape, _), time in times.items() if shape == block) / times.total() if times.total() else 1
        targets.append(Target(kernel, block, share * part, tuple(samples)))
    return targets
