"""A translation unit's device code, from a running build or from the workspace."""

from dataclasses import dataclass, field
from functools import cached_property

from passsearch.formats.capture import Arithmetic, Capture, code_store
from passsearch.formats.lowerings import Lowerings
from passsearch.formats.project.parameters import UnitParameters
from passsearch.nvidia.ptx import PtxModule
from passsearch.workspace import Workspace


@dataclass(eq=False)
class UnitCode:
    ptx_text: str
    bitcode: bytes | None
    libdevice: bytes | None
    arithmetic: Arithmetic
    relocatable: bool
    weak_stubs: bool
    is_clang: bool
    parameters: UnitParameters = field(default_factory=UnitParameters)
    # The texts of the parameters' sources, by their blobs' names.
    sources: dict[str, bytes] = field(default_factory=dict)
    lowerings: Lowerings | None = None
    # The build's ptxas, and its flags with the architecture.
    ptxas: str = ""
    ptxas_flags: tuple[str, ...] = ()

    @cached_property
    def ptx(self) -> PtxModule:
        return PtxModule(self.ptx_text)

    @classmethod
    def load(cls, workspace: Workspace, capture: Capture) -> "UnitCode":
        store = code_store(workspace)
        assert capture.ptx
        parameters = capture.parameters or UnitParameters()
        return cls(
            ptx_text=store.get(capture.ptx).decode(errors="surrogateescape"),
            bitcode=store.get(capture.bitcode) if capture.bitcode else None,
            libdevice=store.get(capture.libdevice) if capture.libdevice else None,
            arithmetic=capture.arithmetic,
            relocatable=capture.relocatable,
            weak_stubs=capture.weak_stubs,
            is_clang=capture.compiler == "clang",
            parameters=parameters,
            sources={name: store.get(name) for name in parameters.blobs},
            lowerings=Lowerings.unpack(store.get(capture.lowerings), capture.unit) if capture.lowerings else None,
            ptxas=capture.ptxas,
            ptxas_flags=(f"-arch={capture.arch}", *capture.ptxas_flags),
        )
