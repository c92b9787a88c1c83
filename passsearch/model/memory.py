"""A recording's memory as a sampled warp sees it. Chunks are read only when a value in them is needed."""

import zlib
from collections.abc import Callable

from passsearch.formats.recording import CHUNK_BYTES, Recording
from passsearch.nvidia.names import stable_name

# Made-up addresses, far below any of a GPU's. Each symbol has a slot in its window.
SHARED, LOCAL, PARAMETERS, END = (number << 28 for number in range(1, 5))
_SLOT = 1 << 18


class RecordedMemory:
    def __init__(self, recording: Recording, read_chunk: Callable[[str], bytes]) -> None:
        self.recording = recording
        self._arguments = [bytes.fromhex(argument) for argument in recording.launch.arguments]
        self._variables = {stable_name(b.name): b.address for b in recording.buffers if b.kind == "variable"}
        self._chunk = read_chunk

    def address_of(self, symbol: str, kernel: str) -> int:
        owner, _, index = symbol.rpartition("_param_")
        if owner == kernel:
            return PARAMETERS + _SLOT * int(index)
        window = LOCAL if symbol.startswith("__local_depot") else SHARED
        return self._variables.get(stable_name(symbol)) or window + _SLOT * (zlib.crc32(symbol.encode()) % 1000)

    def read(self, address: int, size: int) -> int:
        """Zero where nothing was recorded."""
        data, start = b"", 0
        if PARAMETERS <= address < PARAMETERS + _SLOT * len(self._arguments):
            index, start = divmod(address - PARAMETERS, _SLOT)
            data = self._arguments[index]
        elif buffer := self.recording.buffer_at(address):
            index, start = divmod(address - buffer.address, CHUNK_BYTES)
            data = self._chunk(buffer.before[index])
        return int.from_bytes(data[start : start + size], "little")
