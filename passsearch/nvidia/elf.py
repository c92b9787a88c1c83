"""The sections and symbols of a cubin or a host object."""

import struct
from collections.abc import Iterator


def sections(elf: bytes) -> dict[str, bytes]:
    """Empty for anything but a whole 64-bit ELF file."""
    if elf[:5] != b"\x7fELF\x02":
        return {}
    try:
        (table,) = struct.unpack_from("<Q", elf, 0x28)
        entry_size, count, names_index = struct.unpack_from("<HHH", elf, 0x3A)
        headers = [struct.unpack_from("<I20xQQ", elf, table + index * entry_size) for index in range(count)]
        names = headers[names_index][1]
        return {
            elf[names + name : elf.index(0, names + name)].decode(): elf[offset : offset + size]
            for name, offset, size in headers
        }
    except (struct.error, IndexError, ValueError):
        return {}


def _symbols(elf: bytes) -> Iterator[tuple[str, bool, bool]]:
    """Each symbol's name, whether it is local, and whether it is defined."""
    found = sections(elf)
    names = found.get(".strtab", b"")
    for name, info, section in struct.iter_unpack("<IBxH16x", found.get(".symtab", b"")):
        yield names[name : names.index(0, name)].decode(), info >> 4 == 0, section != 0


def symbol_names(elf: bytes) -> list[str]:
    return [name for name, _, is_defined in _symbols(elf) if is_defined]


def global_symbols(elf: bytes) -> tuple[set[str], set[str]]:
    """The symbols that a relocatable file offers to others, and those that it needs."""
    shared = {name: is_defined for name, is_local, is_defined in _symbols(elf) if not is_local}
    return {name for name in shared if shared[name]}, {name for name in shared if not shared[name]}
