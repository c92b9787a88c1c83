"""One launch: geometry, arguments, and memory before and after."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from passsearch.formats.blobs import BlobStore
from passsearch.formats.capture import Identity
from passsearch.formats.document import Count, Digest, Dim3, Document, Model
from passsearch.formats.guard import Argument, Slot
from passsearch.workspace import Workspace

CHUNK_BYTES = 1 << 20
# CUDA_TEXTURE_DESC, and CU_AD_FORMAT_FLOAT.
_SAMPLER_BYTES, _FLOAT_FORMAT = 104, 0x20
_REMEDY = "Run `passsearch record` again."

HexBytes = Annotated[str, Field(pattern=r"^([0-9a-f]{2})*$")]
MemoryKind = Literal["device", "pool", "managed", "pinned", "mapped", "variable"]


class Buffer(Model):
    """An allocation, a part of one or a module variable, as chunks. `after` lists only the chunks that changed."""

    kind: MemoryKind
    address: Count
    size: Count
    name: str = ""
    before: tuple[Digest, ...]
    after: dict[int, Digest] = Field(default_factory=dict)
    holds_pointers: bool = False
    arguments: tuple[Slot, ...] = Field(default=(), description="Of a part: the pointers whose extents it holds.")
    arena: tuple[Count, Count] | None = Field(default=None, description="Of a part: its allocation's start and end.")

    @model_validator(mode="after")
    def _whole(self) -> Self:
        chunks = range(-(-self.size // CHUNK_BYTES))
        if len(self.before) != len(chunks) or any(index not in chunks for index in self.after):
            raise ValueError("the chunks do not add up to the size")
        return self

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def allocation(self) -> tuple[int, int]:
        return self.arena or (self.address, self.end)


class Texture(Argument):
    """A texture object, in the driver's terms. An array has `contents`, and the others lie in a buffer."""

    kind: Literal["linear", "pitched", "array"]
    sampler: Annotated[HexBytes, Field(min_length=2 * _SAMPLER_BYTES, max_length=2 * _SAMPLER_BYTES)]
    format: Count
    channels: Literal[1, 2, 4]
    width: Count = 0
    height: Count = 0
    depth: Count = 0
    flags: Count = 0
    address: Count = 0
    row_bytes: Count
    contents: tuple[Digest, ...] = ()

    @property
    def holds_floats(self) -> bool:
        return self.format == _FLOAT_FORMAT


class FunctorBytes(Model):
    """The start of the largest module variable that holds pointers, by its stable name."""

    variable: str
    contents: HexBytes


class Launch(Model):
    grid: Dim3
    block: Dim3
    shared_bytes: Count = 0
    cluster: Dim3 | None = None
    cooperative: bool = False
    extended: bool = Field(default=False, description="It has an attribute that guards leave to the original.")
    programmatic: bool = Field(default=False, description="It may begin before the kernel before it has ended.")
    cache_config: int = Field(default=0, ge=0, le=3, description="The kernel's cudaFuncCache, or else its device's.")
    carveout: int = Field(default=-1, ge=-1, le=100, description="The percentage of shared memory preferred, or -1.")
    in_graph: bool = Field(default=False, description="Its memory is as the graph left it, and has no state after.")
    arguments: tuple[HexBytes, ...] = ()
    functor: FunctorBytes | None = None

    @property
    def functor_bytes(self) -> bytes:
        return bytes.fromhex(self.functor.contents) if self.functor else b""

    def integer(self, slot: Slot, size: int = 8, signed: bool = False) -> int:
        parameter, offset = slot
        data = self.functor_bytes if parameter == len(self.arguments) else bytes.fromhex(self.arguments[parameter])
        return int.from_bytes(data[offset : offset + size], "little", signed=signed)

    @property
    def size_class(self) -> tuple[Dim3, int]:
        return size_class(self.grid, self.block)


class Recording(Document):
    KIND = "recording"
    REMEDY = _REMEDY

    kernel: Identity
    symbol: str
    cubin: Digest
    ordinal: Count
    launch: Launch
    buffers: tuple[Buffer, ...] = ()
    textures: tuple[Texture, ...] = ()

    @property
    def chunks(self) -> set[str]:
        """All that it needs from the store of memory."""
        names = {name for buffer in self.buffers for name in (*buffer.before, *buffer.after.values())}
        return names.union(*(texture.contents for texture in self.textures))

    @property
    def writes_memory(self) -> bool:
        return self.launch.in_graph or any(buffer.after for buffer in self.buffers)

    def buffer_at(self, address: int) -> Buffer | None:
        return next((buffer for buffer in self.buffers if buffer.address <= address < buffer.end), None)

    def buffer_of(self, slot: Slot) -> Buffer | None:
        """A pointer may lie outside the part that it reaches."""
        return next((b for b in self.buffers if slot in b.arguments), None) or self.buffer_at(self.launch.integer(slot))


def size_class(grid: Dim3, block: Dim3) -> tuple[Dim3, int]:
    """Launches with one block shape and grids within a factor of four count as alike."""
    return block, math.prod(grid).bit_length() // 2


def memory_store(workspace: Workspace) -> BlobStore:
    return BlobStore(workspace.memory, _REMEDY)
