"""What is searched: a kernel with one block shape, and the recordings that stand for its launches."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from passsearch.compile.selection import matching
from passsearch.errors import DeclinedError, PassSearchError
from passsearch.formats.capture import Identity
from passsearch.formats.document import Dim3
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.project.promises import Promises
from passsearch.formats.project.tolerance import Tolerance
from passsearch.formats.recording import Launch, Recording
from passsearch.formats.results.profile import Bits, Profile
from passsearch.guard.admission import launch_obstacle
from passsearch.record.promises import promises_of
from passsearch.record.selection import class_times, rank

# With this share of the launches, most of them come straight after one another.
_BACK_TO_BACK = 0.75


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
    follows_itself: bool = False
    own_tolerance: Tolerance | None = None
    promises: Promises = field(default_factory=Promises)
    # For each recorded run, a launch with the bits that were always set, and one with those that ever were.
    bit_bounds: tuple[tuple[Launch, Launch], ...] = ()

    def obstacle(self, sample: Sample) -> str:
        """Why no variant could take its launch, if so."""
        return launch_obstacle(sample.recording.launch, self.promises.unedited_graphs)

    def tolerance(self, rtol: float) -> Tolerance:
        """`rtol` is the search's, which serves the kernels that have none of their own."""
        return Tolerance(rtol) if self.own_tolerance is None else self.own_tolerance

    @property
    def key(self) -> str:
        return f"{self.kernel.identity.key}.{'x'.join(map(str, self.block))}"


def telling_sample(target: Target) -> Sample:
    if not (samples := [sample for sample in target.samples if not target.obstacle(sample)]):
        raise DeclinedError(target.obstacle(target.samples[0]))
    return max(samples, key=lambda sample: sample.recording.writes_memory)


def find_targets(inventory: Inventory, pattern: str | None) -> list[Target]:
    """In order of their share of the GPU time."""
    kernels = [kernel for kernel in matching(inventory, pattern) if not kernel.capture.declined]
    targets = [target for kernel in kernels for target in targets_of(inventory, kernel, kernel.identity.key)]
    if not targets:
        outdated = "The kernels have changed since they were recorded. " if inventory.recordings and not pattern else ""
        raise PassSearchError(
            f"there is no recording of {'a matching' if pattern else 'any captured'} kernel. "
            f"{outdated}Run `passsearch record -- APP` on a GPU host."
        )
    promises = promises_of(inventory)
    targets = [replace(target, promises=promises[target.kernel.identity]) for target in targets]
    return sorted(targets, key=lambda target: -target.share)


def of_hot_kernels(targets: Sequence[Target], least_share: float) -> list[Target]:
    """A kernel's block shapes count together."""
    shares: dict[Identity, float] = defaultdict(float)
    for target in targets:
        shares[target.kernel.identity] += target.share
    return [target for target in targets if shares[target.kernel.identity] >= least_share]


def for_other_architectures(inventory: Inventory, targets: Sequence[Target]) -> list[Target]:
    """The same launches, for each architecture that was built but not recorded. Its own code is the baseline."""

    def place(kernel: Kernel) -> tuple[str, str, str]:
        return kernel.identity.unit, kernel.code.mangled, kernel.capture.output

    unrecorded: dict[tuple[str, str, str], list[Kernel]] = defaultdict(list)
    for kernel in inventory.kernels:
        capture = kernel.capture
        # Under separate compilation, the code that runs is the linker's, which only a recording holds.
        if capture.cubin and not (
            capture.declined or capture.relocatable or kernel.identity.key in inventory.recordings
        ):
            unrecorded[place(kernel)].append(kernel)
    borrowed: dict[str, Target] = {}
    for target in targets:
        for kernel in unrecorded[place(target.kernel)]:
            other = on_code_of(kernel, target)
            borrowed.setdefault(other.key, other)
    return list(borrowed.values())


def on_code_of(kernel: Kernel, target: Target) -> Target:
    """The target's launches, with another build of its kernel as the baseline."""
    changes = {"kernel": kernel.identity, "symbol": kernel.code.mangled, "cubin": kernel.capture.cubin}
    arch = kernel.identity.arch
    samples = (Sample(f"{s.name}.{arch}", s.recording.replace(**changes), s.weight) for s in target.samples)
    return replace(target, kernel=kernel, samples=tuple(samples))


def _follows_itself(profile: Profile, key: str) -> bool:
    own = sum(row.launches for row in profile.rows if row.kernel == key)
    return own > _BACK_TO_BACK * (sum(row.launches for row in profile.rows) + 1)


def targets_of(inventory: Inventory, kernel: Kernel, key: str) -> list[Target]:
    """`key` is that of the identity under which its launches were recorded."""
    times = class_times(inventory.profiles, key)
    ranked = rank([(path.stem, recording) for path, recording in inventory.recordings.get(key, {}).items()], times)
    by_block: dict[Dim3, list[Sample]] = defaultdict(list)
    for name, recording in ranked:
        size = recording.launch.size_class
        alike = sum(other.launch.size_class == size for _, other in ranked)
        by_block[recording.launch.block].append(Sample(name, recording, (times[size] or 1) / alike))
    # A run that was killed leaves recordings but no profile; its kernels count as equal.
    share = inventory.time_shares.get(key, 1 / max(1, len(inventory.recordings)))
    follows_itself = any(_follows_itself(profile, key) for profile in inventory.profiles)
    targets = []
    for block, samples in by_block.items():
        part = sum(time for (shape, _), time in times.items() if shape == block) / times.total() if times.total() else 1
        bounds = _bit_bounds(inventory.profiles, key, samples[0].recording.launch)
        targets.append(Target(kernel, block, share * part, tuple(samples), follows_itself, bit_bounds=bounds))
    return targets


def _bit_bounds(profiles: Sequence[Profile], key: str, launch: Launch) -> tuple[tuple[Launch, Launch], ...]:
    def with_bits(bits: Bits) -> Launch:
        return launch.replace(grid=[extent or 1 for extent in bits.grid], arguments=bits.arguments)

    own = (v for profile in profiles for v in profile.variations if (v.kernel, v.block) == (key, launch.block))
    sizes = list(map(len, launch.arguments))
    return tuple((with_bits(v.always), with_bits(v.ever)) for v in own if list(map(len, v.ever.arguments)) == sizes)
