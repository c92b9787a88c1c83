"""The machine code in a cubin, which is an ELF file."""

import struct

from passsearch.formats.blobs import digest
from passsearch.nvidia.elf import sections

_INSTRUCTION_BYTES = 16


def machine_code_hash(cubin: bytes) -> str:
    """Equal for cubins that run the same instructions on the same constants, whatever their symbols' names."""
    parts = [data for name, data in sections(cubin).items() if name.startswith((".text.", ".nv.constant2"))]
    return digest(b"".join(sorted(parts)), 16)


def instruction_count(cubin: bytes, symbol: str) -> int:
    return len(sections(cubin).get(f".text.{symbol}", b"")) // _INSTRUCTION_BYTES


def has_same_code(compiled: bytes, loaded: bytes, symbol: str) -> bool:
    """Whether a kernel's instructions are equal, but for those that the device linker fills in."""
    ours = sections(compiled)
    first, second = (bytearray(found.get(f".text.{symbol}", b"")) for found in (ours, sections(loaded)))
    if not first or len(first) != len(second):
        return False
    for prefix, layout in ((".rel.text.", "<Q8x"), (".rela.text.", "<Q16x")):
        for (offset,) in struct.iter_unpack(layout, ours.get(prefix + symbol, b"")):
            start = offset - offset % _INSTRUCTION_BYTES
            second[start : start + _INSTRUCTION_BYTES] = first[start : start + _INSTRUCTION_BYTES]
    return first == second
