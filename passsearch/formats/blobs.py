"""Content-addressed files: device code, and chunks of recorded memory."""

import hashlib
import zlib
from dataclasses import dataclass
from pathlib import Path

from passsearch.errors import FormatError
from passsearch.formats.document import write_atomically

_SAMPLE_BYTES = 32 << 10
_WORTHWHILE_RATIO = 0.7
_MAX_BLOB_BYTES = 1 << 31


def digest(data: bytes | str, length: int = 32) -> str:
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()[:length]


@dataclass(frozen=True)
class BlobStore:
    """A blob is stored as NAME, or as NAME.z where zlib makes it much smaller."""

    folder: Path
    remedy: str

    def put(self, data: bytes) -> str:
        name = digest(data)
        if not self._is_intact(name):
            sample = data[:_SAMPLE_BYTES]
            # Compressing noise-like floating-point data is slow and gains little.
            if len(zlib.compress(sample, 1)) < _WORTHWHILE_RATIO * len(sample):
                write_atomically(self.folder / f"{name}.z", zlib.compress(data, 1))
            else:
                write_atomically(self.folder / name, data)
        return name

    def get(self, name: str) -> bytes:
        path = self.folder / f"{name}.z"
        try:
            if path.exists():
                data = zlib.decompressobj().decompress(path.read_bytes(), _MAX_BLOB_BYTES)
            else:
                path = self.folder / name
                data = path.read_bytes()
        except (OSError, zlib.error) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is damaged"
            raise FormatError(f"cannot read {path}: {cause}. {self.remedy}") from error
        if digest(data) != name:
            raise FormatError(f"cannot read {path}: it is damaged. {self.remedy}")
        return data

    def _is_intact(self, name: str) -> bool:
        try:
            self.get(name)
        except FormatError:
            return False
        return True
