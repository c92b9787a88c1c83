"""A cubin loaded for one recording."""

from collections.abc import Sequence
from functools import cached_property

from cuda.bindings import driver as cuda

from passsearch.formats.recording import Recording
from passsearch.guard.admission import launched, maps_of
from passsearch.nvidia.elf import symbol_names
from passsearch.nvidia.names import stable_name
from passsearch.replay.driver import Arguments, CudaError, call
from passsearch.replay.executor import Candidate


class Module:
    def __init__(self, cubin: bytes) -> None:
        self.cubin, self.handle = cubin, call(cuda.cuModuleLoadData, cubin)

    @cached_property
    def symbols(self) -> dict[str, str]:
        """By their stable names, since a rebuild may have changed the module id in a variable's."""
        return {stable_name(name): name for name in symbol_names(self.cubin)}

    def close(self) -> None:
        call(cuda.cuModuleUnload, self.handle)


class Program:
    def __init__(
        self, candidate: Candidate, recording: Recording, arguments: Sequence[bytes], module: Module | None = None
    ) -> None:
        self._module = module or Module(candidate.cubin)
        self.function = call(cuda.cuModuleGetFunction, self._module.handle, candidate.symbol.encode())
        launch = launched(maps_of(candidate.guard), recording.launch)
        assert launch, "its guard does not admit the recording"
        self.launch = launch
        if self.launch.shared_bytes:
            limit = cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            call(cuda.cuFuncSetAttribute, self.function, limit, self.launch.shared_bytes)
        # Where L1 is preferred, few blocks fit of a variant that adds shared memory.
        call(cuda.cuFuncSetCacheConfig, self.function, cuda.CUfunc_cache(launch.cache_config))
        carveout = cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT
        call(cuda.cuFuncSetAttribute, self.function, carveout, launch.carveout)
        # Where each of the recording's buffers lies. A variable is absent if this module does not use it.
        self.addresses = {index: b.address for index, b in enumerate(recording.buffers) if b.kind != "variable"}
        if len(self.addresses) < len(recording.buffers):
            self._find_variables(recording)
        # Only a variant that checks a functor has the last as a parameter.
        self.arguments = Arguments([*(self._relocated(a, recording) for a in arguments), launch.functor_bytes])

    def close(self) -> None:
        self._module.close()

    def blocks_per_multiprocessor(self) -> int:
        threads = self.launch.block[0] * self.launch.block[1] * self.launch.block[2]
        occupancy = cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor
        return int(call(occupancy, self.function, threads, self.launch.shared_bytes))

    def _find_variables(self, recording: Recording) -> None:
        for index, buffer in enumerate(recording.buffers):
            if buffer.kind == "variable" and (name := self._module.symbols.get(stable_name(buffer.name))):
                address, size = call(cuda.cuModuleGetGlobal, self._module.handle, name.encode())
                if size != buffer.size:
                    raise CudaError(f"the variable {name} has another size than was recorded")
                self.addresses[index] = int(address)

    def _relocated(self, argument: bytes, recording: Recording) -> bytes:
        """Module variables cannot be put at their recorded addresses, so arguments that point to them move."""
        moved = bytearray(argument)
        for index, buffer in enumerate(recording.buffers):
            for offset in range(0, len(argument) - 7, 8) if buffer.kind == "variable" else ():
                word = int.from_bytes(argument[offset : offset + 8], "little")
                if buffer.address <= word < buffer.end and index in self.addresses:
                    moved[offset : offset + 8] = (word - buffer.address + self.addresses[index]).to_bytes(8, "little")
        return bytes(moved)
