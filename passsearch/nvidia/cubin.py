"""The machine code in a cubin, which is an ELF file."""

import struct
from collections.abc import Iterator

from passsearch.formats.blobs import digest

_INSTRUCTION_BYTES = 16


def sections(cubin: bytes) -> dict[str, bytes]:
    """Empty for anything but a whole 64-bit ELF file."""
    if cubin[:5] != b"\x7fELF\x02":
        return {}
    try:
        (table,) = struct.unpack_from("<Q", cubin, 0x28)
        entry_size, count, names_index = struct.unpack_from("<HHH", cubin, 0x3A)
        headers = [struct.unpack_from("<I20xQQ", cubin, table + index * entry_size) for index in range(count)]
        names = headers[names_index][1]
        return {
            cubin[names + name : cubin.index(0, names + name)].decode(): cubin[offset : offset + size]
            for name, offset, size in headers
        }
    except (struct.error, IndexError, ValueError):
        return {}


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


def _symbols(cubin: bytes) -> Iterator[tuple[str, bool, bool]]:
    """Each symbol's name, whether it is local, and whether it is defined."""
    found = sections(cubin)
    names = found.get(".strtab", b"")
    for name, info, section in struct.iter_unpack("<IBxH16x", found.get(".symtab", b"")):
        yield names[name : names.index(0, name)].decode(), info >> 4 == 0, section != 0


def symbol_names(cubin: bytes) -> list[str]:
    return [name for name, _, is_defined in _symbols(cubin) if is_defined]


def global_symbols(cubin: bytes) -> tuple[set[str], set[str]]:
    """The symbols that a relocatable cubin offers to others, and those that it needs."""
    shared = {name: is_defined for name, is_local, is_defined in _symbols(cubin) if not is_local}
    return {name for name in shared if shared[name]}, {name for name in shared if not shared[name]}
