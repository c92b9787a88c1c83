"""A recording's texture objects, made again on this GPU."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from cuda.bindings import driver as cuda

from passsearch.formats.blobs import BlobStore
from passsearch.formats.recording import Texture
from passsearch.replay.driver import call
from passsearch.replay.executor import Case, Inputs
from passsearch.replay.floats import FloatRun
from passsearch.replay.perturb import perturb


class Textures:
    def __init__(self, store: BlobStore) -> None:
        self._store = store
        self._objects: dict[tuple[Texture, Inputs], int] = {}
        self._arrays: list[Any] = []

    def bound(self, case: Case, arguments: Sequence[bytes]) -> list[bytes]:
        """The arguments, with this process's objects in the recorded ones' places. Their memory must be mapped."""
        changed = list(map(bytearray, arguments))
        for texture in case.recording.textures:
            if (key := (texture, case.inputs)) not in self._objects:
                self._objects[key] = self._create(*key)
            changed[texture.parameter][texture.offset : texture.offset + 8] = self._objects[key].to_bytes(8, "little")
        return list(map(bytes, changed))

    def clear(self) -> None:
        for handle in self._objects.values():
            call(cuda.cuTexObjectDestroy, handle)
        for array in self._arrays:
            call(cuda.cuArrayDestroy, array)
        self._objects.clear()
        self._arrays.clear()

    def _create(self, texture: Texture, inputs: Inputs) -> int:
        array = self._filled_array(texture, inputs) if texture.kind == "array" else None
        return int(call(cuda.cuTexObjectCreate, resource_of(texture, array), sampler_of(texture), None))

    def _filled_array(self, texture: Texture, inputs: Inputs) -> Any:
        data = np.frombuffer(bytearray(b"".join(map(self._store.get, texture.contents))), np.uint8)
        if texture.holds_floats and inputs != "recorded":
            perturb(data, [FloatRun("f32", 0, 4, data.size // 4)], inputs, 256 * texture.parameter + texture.offset)
        self._arrays.append(array := call(cuda.cuArray3DCreate, shape_of(texture)))
        call(cuda.cuMemcpy3D, upload_of(texture, data.ctypes.data, array))
        return array


def resource_of(texture: Texture, array: Any) -> Any:
    resource = cuda.CUDA_RESOURCE_DESC()
    if texture.kind == "array":
        resource.resType, resource.res.array.hArray = cuda.CUresourcetype.CU_RESOURCE_TYPE_ARRAY, array
        return resource
    if texture.kind == "linear":
        resource.resType, memory = cuda.CUresourcetype.CU_RESOURCE_TYPE_LINEAR, resource.res.linear
        memory.sizeInBytes = texture.row_bytes
    else:
        resource.resType, memory = cuda.CUresourcetype.CU_RESOURCE_TYPE_PITCH2D, resource.res.pitch2D
        memory.width, memory.height, memory.pitchInBytes = texture.width, texture.height, texture.row_bytes
    memory.devPtr, memory.numChannels = texture.address, texture.channels
    memory.format = cuda.CUarray_format(texture.format)
    return resource


def sampler_of(texture: Texture) -> Any:
    sampler, data = cuda.CUDA_TEXTURE_DESC(), bytes.fromhex(texture.sampler)
    ctypes.memmove(sampler.getPtr(), data, len(data))
    return sampler


def shape_of(texture: Texture) -> Any:
    shape = cuda.CUDA_ARRAY3D_DESCRIPTOR()
    shape.Width, shape.Height, shape.Depth = texture.width, texture.height, texture.depth
    shape.Format, shape.NumChannels, shape.Flags = cuda.CUarray_format(texture.format), texture.channels, texture.flags
    return shape


def upload_of(texture: Texture, source: int, array: Any) -> Any:
    copy = cuda.CUDA_MEMCPY3D()
    copy.srcMemoryType, copy.srcHost = cuda.CUmemorytype.CU_MEMORYTYPE_HOST, source
    copy.dstMemoryType, copy.dstArray = cuda.CUmemorytype.CU_MEMORYTYPE_ARRAY, array
    copy.WidthInBytes, copy.Height, copy.Depth = texture.row_bytes, texture.height or 1, texture.depth or 1
    copy.srcPitch, copy.srcHeight = copy.WidthInBytes, copy.Height
    return copy
