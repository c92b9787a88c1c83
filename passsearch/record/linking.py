"""Finds the capture that a recorded launch came from. A name alone is never enough."""

from collections.abc import Sequence
from functools import cache

from passsearch.errors import DeclinedError
from passsearch.formats.capture import code_store
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.nvidia.cubin import has_same_code


class Linker:
    def __init__(self, inventory: Inventory) -> None:
        store = code_store(inventory.workspace)
        self._has_same_code = cache(lambda name, loaded, symbol: has_same_code(store.get(name), loaded, symbol))
        self._inventory = inventory

    def candidates(self, symbol: str) -> list[Kernel]:
        """Those with machine code, the latest first."""
        return [kernel for kernel in self._inventory.by_symbol.get(symbol, ()) if kernel.capture.cubin]

    def link(self, symbol: str, loaded: Sequence[bytes], fatbin_checksum: int | None) -> tuple[Kernel, bytes]:
        """The kernel and the cubin that ran, out of the loaded cubins that hold this symbol."""
        pairs = [
            (kernel, cubin)
            for kernel in self.candidates(symbol)
            for cubin in loaded
            if self._has_same_code(kernel.capture.cubin, cubin, symbol)
        ]
        exact = [pair for pair in pairs if fatbin_checksum and pair[0].capture.fatbin_checksum == fatbin_checksum]
        if exact:
            return exact[0]
        if not pairs:
            raise DeclinedError("the code that ran is not the captured code; rebuild through the wrapper")
        if not all(cubin is pairs[0][1] or has_same_code(pairs[0][1], cubin, symbol) for cubin in loaded):
            raise DeclinedError("several loaded kernels have this name, and the one that ran is not known")
        return pairs[0]
