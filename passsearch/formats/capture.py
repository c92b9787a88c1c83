"""A translation unit's device code and flags, saved at build time."""

from pathlib import Path
from typing import Literal

from passsearch.formats.blobs import BlobStore, digest
from passsearch.formats.document import Architecture, Digest, Document, Model
from passsearch.formats.project.parameters import UnitParameters
from passsearch.workspace import Workspace

_REMEDY = "Rebuild through the wrapper, with `cmake --build BUILD --clean-first` or `make -B`."


class Identity(Model):
    """What makes a kernel the same in another build and another checkout."""

    name: str
    unit: str
    arch: Architecture
    hash: Digest

    @property
    def key(self) -> str:
        return digest("\n".join((self.unit, self.name, self.arch, self.hash)), 16)


class Arithmetic(Model):
    """The flags that change floating-point results."""

    flush_denormals: bool = False
    precise_division: bool = True
    precise_square_root: bool = True
    fused_multiply_add: bool = True
    fast_math: bool = False


class CapturedKernel(Model):
    name: str
    mangled: str
    hash: Digest
    # What early manifests call this kernel, where that hash missed some of its literals.
    blind_hash: Digest | None = None
    variables: tuple[str, ...] = ()
    is_template: bool = False


class Invocation(Model):
    """How the build named a unit's source, and the flags that decide how it is read. `folder` is from the root."""

    folder: str
    source: str
    flags: tuple[str, ...] = ()


class Capture(Document):
    """One unit compiled for one architecture. Code is named by its blob."""

    KIND = "capture"
    REMEDY = _REMEDY

    unit: str
    output: str
    arch: Architecture | None = None
    declined: str = ""
    kernels: tuple[CapturedKernel, ...] = ()
    source_digest: str = ""
    compiler: Literal["nvcc", "clang"] = "nvcc"
    configuration: str = ""
    arithmetic: Arithmetic = Arithmetic()
    relocatable: bool = False
    weak_stubs: bool = False
    ptxas: str = ""
    ptxas_flags: tuple[str, ...] = ()
    ptx: Digest | None = None
    cubin: Digest | None = None
    bitcode: Digest | None = None
    libdevice: Digest | None = None
    fatbin_checksum: int | None = None
    parameters: UnitParameters | None = None
    # In place of bitcode, for kernels that are written in MLIR.
    lowerings: Digest | None = None
    # A JSON object with the digests of the source and its headers, by their paths from the root.
    inputs: Digest | None = None
    invocation: Invocation | None = None

    def identity(self, kernel: CapturedKernel) -> Identity:
        assert self.arch
        return Identity(name=kernel.name, unit=self.unit, arch=self.arch, hash=kernel.hash)

    def path_in(self, workspace: Workspace) -> Path:
        return workspace.captures / f"{object_prefix(self.unit, self.output)}.{self.arch or 'declined'}.json"


def object_prefix(unit: str, output: str) -> str:
    """Captures of one object file share this prefix, so that a rebuild replaces them."""
    return f"{Path(unit).name[:80]}.{digest(unit + chr(0) + output, 12)}"


def capability(arch: str) -> int:
    """90 for sm_90, sm_90a and compute_90."""
    return int("".join(filter(str.isdigit, arch)))


def code_store(workspace: Workspace) -> BlobStore:
    return BlobStore(workspace.code, _REMEDY)
