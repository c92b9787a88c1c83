"""Remembers keys in a fixed amount of memory."""

import hashlib

_BITS = 1 << 22
_PROBES = 7


class SeenKeys:
    """A Bloom filter. After 100,000 keys, about two new ones in a million are taken for known."""

    def __init__(self) -> None:
        self._bits = bytearray(_BITS // 8)

    def __contains__(self, key: str) -> bool:
        return all(self._bits[place >> 3] >> (place & 7) & 1 for place in _places(key))

    def add(self, key: str) -> bool:
        """Whether the key is new."""
        is_new = key not in self
        for place in _places(key):
            self._bits[place >> 3] |= 1 << (place & 7)
        return is_new


def _places(key: str) -> list[int]:
    words = hashlib.sha256(key.encode()).digest()
    return [int.from_bytes(words[4 * probe : 4 * probe + 4]) % _BITS for probe in range(_PROBES)]
