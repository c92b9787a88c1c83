"""The few CUDA driver calls that the replay needs. Everything runs on the default stream."""

import contextlib
import ctypes
import statistics
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from cuda.bindings import driver as cuda

from passsearch.errors import PassSearchError
from passsearch.formats.recording import Launch
from passsearch.replay.address_space import Range, covering
from passsearch.replay.floats import Bytes

_SPIN_CYCLES = 150_000
_CALIBRATION_ROUNDS = 31
_LEAST_MICROSECONDS = 0.5
_COMPARE_THREADS, _COMPARE_BLOCKS = 256, 2048


class CudaError(Exception):
    """After most of these the context is lost, and the worker must restart."""


class AddressTakenError(CudaError):
    """Something in this process already lies where the recording's memory must go."""


def call(function: Any, *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status != cuda.CUresult.CUDA_SUCCESS:
        raise CudaError(f"{status.name} in {function.__name__}")
    return results[0] if len(results) == 1 else results


class Arguments:
    """Kernel arguments in the form that the driver takes."""

    def __init__(self, values: Sequence[bytes]) -> None:
        self._buffers = [ctypes.create_string_buffer(value) for value in values]
        self._pointers = (ctypes.c_void_p * max(1, len(values)))(*map(ctypes.addressof, self._buffers))
        self.address = ctypes.addressof(self._pointers)

    @classmethod
    def of_words(cls, *words: int) -> "Arguments":
        return cls([word.to_bytes(8, "little") for word in words])


class Gpu:
    def __init__(self, ranges: Sequence[Range]) -> None:
        """`ranges` are reserved for recorded memory, before the context can take them."""
        self._reserved: list[Range] = []
        try:
            call(cuda.cuInit, 0)
            self._reserve(ranges)
            self._device = call(cuda.cuDeviceGet, 0)
            call(cuda.cuCtxSetCurrent, call(cuda.cuDevicePrimaryCtxRetain, self._device))
        except (CudaError, RuntimeError, OSError) as error:
            raise PassSearchError(
                f"no NVIDIA GPU can be used here ({textwrap.shorten(str(error).splitlines()[0], 80)}). "
                "Run this step on a GPU host; the workspace can be copied there."
            ) from error
        self._reserve(ranges)
        self.mapped_pages: set[int] = set()
        self.page_size = 1
        helpers = call(cuda.cuModuleLoadData, Path(__file__).with_name("helpers.ptx").read_bytes() + b"\0")
        self._spin, self._differ = (call(cuda.cuModuleGetFunction, helpers, name) for name in (b"spin", b"differ"))
        self._spin_arguments = Arguments.of_words(_SPIN_CYCLES)
        self._flags, self._flag_count = 0, 0
        self._events: list[Any] = []
        self._overhead = self._least = 0.0
        self._calibrate(call(cuda.cuModuleGetFunction, helpers, b"nothing"))

    def _calibrate(self, nothing: Any) -> None:
        """Events add a fixed time, which an application's launch lacks. A second empty launch adds only its own."""
        launch, arguments = Launch(grid=(1, 1, 1), block=(1, 1, 1)), Arguments(())
        for slot in range(2 * _CALIBRATION_ROUNDS):
            self.queue_timed(slot, nothing, launch, arguments, count=1 + slot % 2)
        times = [self.microseconds(slot) for slot in range(2 * _CALIBRATION_ROUNDS)]
        one, two = statistics.median(times[::2]), statistics.median(times[1::2])
        self._least = min(one, max(two - one, _LEAST_MICROSECONDS))
        self._overhead = one - self._least

    def describe(self) -> tuple[str, int]:
        major, minor = (
            call(cuda.cuDeviceGetAttribute, getattr(cuda.CUdevice_attribute, name), self._device)
            for name in (f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}" for part in ("MAJOR", "MINOR"))
        )
        return call(cuda.cuDeviceGetName, 256, self._device).split(b"\0")[0].decode().strip(), 10 * major + minor

    def free_bytes(self) -> int:
        return int(call(cuda.cuMemGetInfo)[0])

    def map_at(self, ranges: Sequence[Range]) -> None:
        """Puts device memory at these addresses."""
        properties = cuda.CUmemAllocationProp()
        properties.type = cuda.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = cuda.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = int(self._device)
        access = cuda.CUmemAccessDesc()
        access.location.type, access.location.id = properties.location.type, properties.location.id
        access.flags = cuda.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
        minimum = cuda.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
        granule = self.page_size = call(cuda.cuMemGetAllocationGranularity, properties, minimum)
        pages = {page for start, end in covering(ranges, granule) for page in range(start, end, granule)}
        for start, end in covering(((page, page + granule) for page in pages - self.mapped_pages), granule):
            if not any(low <= start and end <= high for low, high in self._reserved):
                raise AddressTakenError(f"the recorded address {start:#x} is not free")
            handle = call(cuda.cuMemCreate, end - start, properties, 0)
            call(cuda.cuMemMap, start, end - start, 0, handle, 0)
            call(cuda.cuMemSetAccess, start, end - start, [access], 1)
            call(cuda.cuMemRelease, handle)
            self.mapped_pages.update(range(start, end, granule))

    def _reserve(self, ranges: Sequence[Range]) -> None:
        for start, end in (wanted for wanted in ranges if wanted not in self._reserved):
            with contextlib.suppress(CudaError):
                address = call(cuda.cuMemAddressReserve, end - start, 0, start, 0)
                if int(address) == start:
                    self._reserved.append((start, end))
                else:
                    call(cuda.cuMemAddressFree, address, end - start)

    def allocate(self, size: int) -> int:
        return int(call(cuda.cuMemAlloc, max(size, 1)))

    def free(self, address: int) -> None:
        call(cuda.cuMemFree, address)

    def upload(self, address: int, data: Bytes) -> None:
        call(cuda.cuMemcpyHtoD, address, data.ctypes.data, data.size)

    def download(self, address: int, size: int) -> Bytes:
        data = np.empty(size, np.uint8)
        call(cuda.cuMemcpyDtoH, data.ctypes.data, address, size)
        return data

    def copy(self, destination: int, source: int, size: int) -> None:
        call(cuda.cuMemcpyDtoDAsync, destination, source, size, 0)

    def fill(self, address: int, byte: int, size: int) -> None:
        call(cuda.cuMemsetD8Async, address, byte, size, 0)

    def differing(self, pairs: Sequence[tuple[int, int, int]]) -> list[bool]:
        """For each two addresses and a size, whether the bytes differ."""
        if len(pairs) >= self._flag_count:
            self._flags, self._flag_count = self.allocate(2 * len(pairs) + 64), 2 * len(pairs) + 64
        self.fill(self._flags, 0, self._flag_count)
        for index, (first, second, size) in enumerate(pairs):
            words = 0 if (first | second) % 8 else size // 8
            arguments = Arguments.of_words(first, second, words, size, self._flags + index)
            blocks = min(_COMPARE_BLOCKS, size // (8 * _COMPARE_THREADS) + 1)
            call(
                cuda.cuLaunchKernel,
                self._differ,
                blocks,
                1,
                1,
                _COMPARE_THREADS,
                1,
                1,
                0,
                0,
                arguments.address,
                0,
            )
        return [bool(flag) for flag in self.download(self._flags, self._flag_count)[: len(pairs)]]

    def queue_timed(self, slot: int, function: Any, launch: Launch, arguments: Arguments, count: int = 1) -> None:
        """Queues a launch between two events. `microseconds(slot)` waits for it."""
        while len(self._events) < 2 * slot + 2:
            self._events.append(call(cuda.cuEventCreate, 0))
        call(cuda.cuLaunchKernel, self._spin, 1, 1, 1, 1, 1, 1, 0, 0, self._spin_arguments.address, 0)
        call(cuda.cuEventRecord, self._events[2 * slot], 0)
        for _ in range(count):
            if launch.cluster or launch.cooperative:
                call(cuda.cuLaunchKernelEx, _configuration(launch), function, arguments.address, 0)
            else:
                geometry = (*launch.grid, *launch.block, launch.shared_bytes)
                call(cuda.cuLaunchKernel, function, *geometry, 0, arguments.address, 0)
        call(cuda.cuEventRecord, self._events[2 * slot + 1], 0)

    def microseconds(self, slot: int) -> float:
        start, end = self._events[2 * slot : 2 * slot + 2]
        call(cuda.cuEventSynchronize, end)
        return max(self._least, 1000 * float(call(cuda.cuEventElapsedTime, start, end)) - self._overhead)


def _configuration(launch: Launch) -> Any:
    attributes = [cuda.CUlaunchAttribute()]
    attributes[0].id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE
    attributes[0].value.cooperative = int(launch.cooperative)
    if launch.cluster:
        attributes.append(cuda.CUlaunchAttribute())
        attributes[1].id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        extents = attributes[1].value.clusterDim
        extents.x, extents.y, extents.z = launch.cluster
    configuration = cuda.CUlaunchConfig()
    configuration.gridDimX, configuration.gridDimY, configuration.gridDimZ = launch.grid
    configuration.blockDimX, configuration.blockDimY, configuration.blockDimZ = launch.block
    configuration.sharedMemBytes = launch.shared_bytes
    configuration.attrs, configuration.numAttrs = attributes, len(attributes)
    return configuration
