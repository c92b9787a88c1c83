"""An MLIR file's kernels as LLVM IR, after each of some pipelines or tilings. With these, a host needs no MLIR."""

import json
import lzma
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, field_validator

from passsearch.errors import FormatError
from passsearch.formats.document import MAX_BYTES, Document, Model
from passsearch.formats.guard import MAX_BLOCK_THREADS
from passsearch.formats.options.mlir_passes import split_mlir_pipeline
from passsearch.formats.options.tiling import Sizes, Tiling

STOCK = ""
# A pipeline of MLIR passes, or a linalg kernel's tiling.
Lowering = str | Tiling

Identifier = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
CType = Annotated[str, Field(pattern=r"^(void\*|(float|double|int(8|16|32|64)_t)\*?)$")]


class MlirKernel(Model):
    parameters: tuple[CType, ...]
    max_threads: Annotated[int, Field(ge=1, le=MAX_BLOCK_THREADS)] | None = None
    # By pipeline, the likeliest to win first.
    lowered: dict[str, str]
    # Only a linalg kernel has these.
    extents: Sizes | None = None
    tiled: tuple[tuple[Tiling, str], ...] = ()

    @property
    def candidates(self) -> dict[Lowering, str]:
        """With the stock lowering."""
        return dict((*self.lowered.items(), *self.tiled))

    @field_validator("lowered")
    @classmethod
    def _allowed_pipelines(cls, lowered: dict[str, str]) -> dict[str, str]:
        if STOCK not in lowered:
            raise ValueError("the stock lowering is missing")
        return {",".join(map(str, split_mlir_pipeline(pipeline))): code for pipeline, code in lowered.items()}


class Lowerings(Document):
    KIND = "prepared MLIR file"
    REMEDY = "Write it again with `passsearch prepare`."

    file_name: str
    source: str
    # Without this, it has only the stock lowerings.
    is_explored: bool = False
    kernels: dict[Identifier, MlirKernel] = Field(min_length=1)

    def packed(self) -> bytes:
        return lzma.compress(json.dumps(self.fields()).encode(), preset=2)

    @classmethod
    def unpack(cls, data: bytes, origin: str) -> Self:
        try:
            return cls.parse(lzma.LZMADecompressor(memlimit=MAX_BYTES).decompress(data, MAX_BYTES).decode(), origin)
        except (lzma.LZMAError, UnicodeDecodeError) as error:
            raise FormatError(f"cannot read the {cls.KIND} {origin}: it is damaged. {cls.REMEDY}") from error

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                return cls.unpack(file.read(MAX_BYTES), str(path))
        except OSError as error:
            raise FormatError(f"cannot read the {cls.KIND} {path}: {error.strerror}. {cls.REMEDY}") from error


def prepared_path(source: Path) -> Path:
    return source.with_name(f"{source.name}.lowered")
