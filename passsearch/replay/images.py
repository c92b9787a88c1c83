"""Pristine copies of recorded memory, kept on the GPU and shared between recordings."""

from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from passsearch.formats.blobs import BlobStore
from passsearch.formats.recording import CHUNK_BYTES, Buffer
from passsearch.replay.driver import Gpu
from passsearch.replay.executor import Inputs
from passsearch.replay.floats import Bytes
from passsearch.replay.perturb import Run, perturb


class Images:
    def __init__(self, gpu: Gpu, store: BlobStore) -> None:
        self._gpu = gpu
        self._store = store
        self._inputs: dict[Hashable, int] = {}
        self._outputs: list[int] = []

    def read(self, buffer: Buffer, after: bool = False) -> Bytes:
        data = np.empty(buffer.size, np.uint8)

        def fill(index: int) -> None:
            name = buffer.after.get(index, buffer.before[index]) if after else buffer.before[index]
            data[index * CHUNK_BYTES : (index + 1) * CHUNK_BYTES] = np.frombuffer(self._store.get(name), np.uint8)

        with ThreadPoolExecutor(max_workers=8) as pool:
            list(pool.map(fill, range(len(buffer.before))))
        return data

    def input(self, buffer: Buffer, runs: Sequence[Run], inputs: Inputs) -> int:
        """The address of a copy of the buffer before the launch, with these runs perturbed."""
        # The address seeds the noise, so that two arrays of equal zeros become different.
        key = (buffer.before, tuple(runs), inputs, buffer.address) if runs else buffer.before
        if key not in self._inputs:
            recorded = self._inputs.get(buffer.before)
            data = self._gpu.download(recorded, buffer.size) if recorded else self.read(buffer)
            if runs:
                perturb(data, runs, inputs, buffer.address)
            address = self._gpu.allocate(buffer.size)
            self._gpu.upload(address, data)
            self._inputs[key] = address
        return self._inputs[key]

    def output(self, live: int, size: int) -> int:
        self._outputs.append(self._gpu.allocate(size))
        self._gpu.copy(self._outputs[-1], live, size)
        return self._outputs[-1]

    def clear(self) -> None:
        for address in (*self._inputs.values(), *self._outputs):
            self._gpu.free(address)
        self._inputs.clear()
        self._outputs.clear()
