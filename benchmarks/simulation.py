"""Stand-ins for the compilers and the GPU, for measuring the search's own costs. Every time here is made up."""

import math
import zlib
from collections.abc import Sequence

from passsearch.analysis.summary import KernelSummary
from passsearch.evaluate.builder import Builder, Built, Traits
from passsearch.formats.blobs import digest
from passsearch.formats.capture import Capture
from passsearch.formats.document import Dim3
from passsearch.formats.guard import Guard, IntegerArgument
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.manifest import Toolchain
from passsearch.formats.recipe import Recipe
from passsearch.formats.recording import CHUNK_BYTES, Buffer, Launch, Recording, memory_store
from passsearch.replay.executor import Baseline, Candidate, Case, Outcome, Race
from passsearch.workspace import Workspace

_TOOLCHAIN = Toolchain(compiler="nvcc", ptxas="simulated", llvm="simulated")
_BASELINE_US = 100.0
_CUBIN_BYTES = 20_000
_ARRAY_BYTES = 64 << 20


class SimulatedBuilder(Builder):
    def __init__(
        self, workspace: Workspace, kernels: Sequence[Kernel], captures: Sequence[Capture], threads: int
    ) -> None:
        super().__init__(workspace, kernels, captures, 0)

    def traits(self, key: str, launch: Launch | None = None) -> Traits:
        integers = (IntegerArgument(parameter=2, size=4),)
        summary = KernelSummary(pointers=((0, 0), (1, 0)), integers=integers, free_axes="x", has_loops=True)
        return Traits(summary, "", "", True, _TOOLCHAIN)

    def build(self, key: str, recipe: Recipe, seconds: float, in_whole_unit: bool = False) -> Built:
        candidate = Candidate(recipe.key.encode().ljust(_CUBIN_BYTES), key, Guard(block=recipe.block))
        return Built(recipe, candidate, recipe.key, digest(recipe.key), _TOOLCHAIN)


class SimulatedGpu:
    def __init__(self, workspace: Workspace, recordings: Sequence[Recording]) -> None:
        pass

    def device(self) -> tuple[str, int]:
        return "simulated", 90

    def baseline(self, case: Case) -> Baseline:
        return Baseline("ok", _BASELINE_US)

    def evaluate(self, case: Case, candidate: Candidate, rtol: float, time_below: float) -> Outcome:
        return Outcome("ok", 50 + zlib.crc32(candidate.cubin) % 1000 / 10)

    def time_slice(self, case: Case, candidate: Candidate, grid: Dim3) -> float:
        return (
            self.evaluate(case, candidate, 0, 0).microseconds * math.prod(grid) / math.prod(case.recording.launch.grid)
        )

    def race(self, case: Case, candidate: Candidate) -> Race:
        return Race((_BASELINE_US,) * 7, (self.evaluate(case, candidate, 0, 0).microseconds,) * 7)

    def close(self) -> None:
        pass


def record_all(inventory: Inventory) -> None:
    """Three launches of each kernel, on two arrays of 64 MiB."""
    workspace = inventory.workspace
    chunks = (memory_store(workspace).put(bytes(CHUNK_BYTES)),) * (_ARRAY_BYTES // CHUNK_BYTES)
    buffers = tuple(Buffer(kind="device", address=n << 40, size=_ARRAY_BYTES, before=chunks) for n in (1, 2))
    arguments = (*(buffer.address.to_bytes(8, "little").hex() for buffer in buffers), "00040000")
    launch = Launch(grid=(64, 1, 1), block=(128, 1, 1), arguments=arguments)
    for kernel in inventory.kernels:
        identity, symbol, cubin = kernel.identity, kernel.code.mangled, kernel.capture.cubin
        assert cubin
        for ordinal in range(3):
            saved = Recording(
                kernel=identity, symbol=symbol, cubin=cubin, ordinal=ordinal, launch=launch, buffers=buffers
            )
            saved.save(workspace.recordings / f"{identity.key}.{ordinal}.json")
