"""Each architecture's limits, and theoretical occupancy by the rules of the toolkit's cuda_occupancy.h."""

from typing import NamedTuple

from passsearch.formats.capture import capability

WARP_SIZE = 32
SCHEDULERS = 4
SECTOR_BYTES = 32
# A multiprocessor's share of the L2 cache's rate.
CACHE_BYTES_PER_CYCLE = 32
MULTIPROCESSOR_REGISTERS, MAX_THREAD_REGISTERS = 65_536, 255
_REGISTERS_PER_PARTITION = MULTIPROCESSOR_REGISTERS // SCHEDULERS
_REGISTER_UNIT = 256


class Multiprocessor(NamedTuple):
    warps: int
    blocks: int
    shared_kib: int
    # What the driver keeps of each block's shared memory, and the unit that a block's is allocated in.
    reserved_shared: int = 1024
    shared_unit: int = 128


# For 12.x, the Blackwell tuning guide says 32 blocks and 128 KiB; CUDA 13.0's ptxas and header say what is here.
MULTIPROCESSORS = {
    70: Multiprocessor(64, 32, 96, 0, 256),
    75: Multiprocessor(32, 16, 64, 0, 256),
    80: Multiprocessor(64, 32, 164),
    86: Multiprocessor(48, 16, 100),
    87: Multiprocessor(48, 16, 164),
    88: Multiprocessor(48, 16, 100),
    89: Multiprocessor(48, 24, 100),
    90: Multiprocessor(64, 32, 228),
    100: Multiprocessor(64, 32, 228),
    103: Multiprocessor(64, 32, 228),
    110: Multiprocessor(48, 24, 228),
    120: Multiprocessor(48, 24, 100),
    121: Multiprocessor(48, 24, 100),
}
# Of each architecture's best-known data-centre card. A recording does not hold the count.
_COUNTS = {70: 80, 75: 40, 80: 108, 86: 72, 87: 16, 89: 142, 90: 132, 100: 148, 103: 148, 120: 188}
_USUAL = 90


class Peaks(NamedTuple):
    """A card's nominal rates. A multiply-add counts as two operations."""

    capability: int
    terabytes_per_second: float
    single_teraflops: float
    double_teraflops: float
    cache_mib: int


# By the driver's name. The first of an architecture stands for those that are not here.
PEAKS = {
    "Tesla V100-SXM2-32GB": Peaks(70, 0.9, 15.7, 7.8, 6),
    "Tesla T4": Peaks(75, 0.32, 8.1, 0.25, 4),
    "NVIDIA A100-SXM4-80GB": Peaks(80, 2.039, 19.5, 9.7, 40),
    "NVIDIA A100-SXM4-40GB": Peaks(80, 1.555, 19.5, 9.7, 40),
    "NVIDIA A40": Peaks(86, 0.696, 37.4, 0.58, 6),
    "NVIDIA L40S": Peaks(89, 0.864, 91.6, 1.43, 96),
    "NVIDIA H100 80GB HBM3": Peaks(90, 3.35, 67, 34, 50),
    "NVIDIA H100 PCIe": Peaks(90, 2.0, 51, 26, 50),
    "NVIDIA H200": Peaks(90, 4.8, 67, 34, 50),
}


def peaks_of(gpu: str, arch: str) -> Peaks | None:
    return PEAKS.get(gpu) or next((peaks for peaks in PEAKS.values() if peaks.capability == capability(arch)), None)


def modelled(arch: str) -> int:
    """The capability that stands for it in a prediction."""
    return capability(arch) if capability(arch) in _COUNTS else _USUAL


def multiprocessor_count(arch: str) -> int:
    return _COUNTS[modelled(arch)]


def limits_of(arch: str) -> Multiprocessor:
    """An architecture that is not in the table is taken for the one before it."""
    return MULTIPROCESSORS[max((known for known in MULTIPROCESSORS if known <= capability(arch)), default=70)]


def occupancy(arch: str, threads: int, registers: int, shared_bytes: int) -> float | None:
    """The share of a multiprocessor's warps that can be resident; None for an unknown architecture."""
    limits = MULTIPROCESSORS.get(capability(arch))
    if not limits:
        return None
    return resident_blocks(limits, threads, registers, shared_bytes) * -(-threads // WARP_SIZE) / limits.warps


def resident_blocks(limits: Multiprocessor, threads: int, registers: int, shared_bytes: int) -> int:
    warps = _round_up(threads, WARP_SIZE) // WARP_SIZE
    warp_registers = _round_up(max(registers, 1) * WARP_SIZE, _REGISTER_UNIT)
    shared = _round_up(shared_bytes + limits.reserved_shared, limits.shared_unit)
    return min(
        limits.blocks,
        limits.warps // warps,
        _REGISTERS_PER_PARTITION // warp_registers * SCHEDULERS // warps,
        limits.shared_kib * 1024 // max(shared, 1),
    )


def _round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit
