"""Builds a layer's program and compiles its tilings. Sizes are arguments, so layers of one form share cubins."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from benchmarks.convolution.layers import Layer
from passsearch.compile.source.parameters import ParameterisedKernel
from passsearch.compile.unit import UnitCode
from passsearch.errors import CompileError, DeclinedError
from passsearch.formats.blobs import digest
from passsearch.formats.document import write_atomically
from passsearch.formats.inventory import Inventory
from passsearch.nvidia.assemble import Assembler
from passsearch.nvidia.resources import assemble_and_measure
from passsearch.processes import DEFAULT_SECONDS
from passsearch.search.tilings import valid_combinations
from passsearch.toolchain import cuda_tool_version
from passsearch.workspace import Workspace

SOURCES = Path(__file__).parent
_FILES = ("convolution/convolution.cu", "convolution/kernels.cuh", "convolution/passsearch.toml", "suite/suite.cuh")


def sources_digest() -> str:
    return digest(b"".join((SOURCES.parent / name).read_bytes() for name in _FILES), 12)


@dataclass(frozen=True)
class Compiled:
    """`facts` has the symbol and ptxas's figures; or, with no cubin, a status and its detail."""

    facts: dict[str, Any]
    cubin: bytes
    ptx: str = ""


class LayerBuild:
    """A project of its own for each layer, since a workspace keeps only a few launches of a kernel."""

    def __init__(self, layer: Layer, work: Path, arch: str) -> None:
        self.layer = layer
        work = work / f"{arch}.{sources_digest()}"
        root = work / layer.name / "convolution"
        self.workspace, self.program = Workspace(root, root / ".passsearch"), root / "convolution"
        if not (self.program.exists() and Inventory(self.workspace).kernels):
            self._build(arch)
        (self.kernel,) = Inventory(self.workspace).matching("^convolve_tiled$")
        self._unit = UnitCode.load(self.workspace, self.kernel.capture)
        self._assembler = Assembler.of(self.workspace, self.kernel.capture)
        self.declared = ParameterisedKernel(self._unit, self.kernel.code)
        self.tilings = valid_combinations(self.declared.declaration, layer.arguments)
        self._cache = work / "cubins" / cuda_tool_version(self._assembler.ptxas) / f"{layer.filter}_{layer.stride}"
        self._cache.mkdir(parents=True, exist_ok=True)

    def path(self, values: Mapping[str, int]) -> Path:
        return self._cache / f"{'_'.join(map(str, values.values()))}.json"

    def compiled(self, values: Mapping[str, int]) -> Compiled:
        path = self.path(values)
        cubin, ptx = path.with_suffix(".cubin"), path.with_suffix(".ptx")
        if not path.exists():
            fresh = self._compile(values)
            write_atomically(cubin, fresh.cubin)
            write_atomically(ptx, fresh.ptx.encode())
            write_atomically(path, json.dumps(fresh.facts).encode())
        return Compiled(json.loads(path.read_text()), cubin.read_bytes(), ptx.read_text())

    def _compile(self, values: Mapping[str, int]) -> Compiled:
        # The launch that a variant stands in for enters only its guard, which is not used here.
        launch = self.declared.declaration.launch(values, self.layer.arguments)
        recipe = self.declared.recipe(values, self.layer.arguments, launch.grid, launch.block)
        try:
            fragment, _ = self.declared.compile(recipe, DEFAULT_SECONDS)
            ptx = f"{self._unit.ptx.subset(fragment.references)}\n{fragment.text}"
            cubin, resources = assemble_and_measure(self._assembler, ptx, fragment.symbol, DEFAULT_SECONDS)
            return Compiled({"symbol": fragment.symbol, **asdict(resources)}, cubin, ptx)
        except (CompileError, DeclinedError) as error:
            status = "declined" if isinstance(error, DeclinedError) else "compile-error"
            return Compiled({"status": status, "detail": str(error)}, b"")

    def _build(self, arch: str) -> None:
        for name in _FILES:
            copy = self.workspace.root.parent / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(SOURCES.parent / name, copy)
        form = (f"-DFILTER={self.layer.filter}", f"-DSTRIDE={self.layer.stride}")
        environment = {name: value for name, value in os.environ.items() if name != "PASSSEARCH_MANIFEST"}
        environment["PASSSEARCH_DIR"] = str(self.workspace.path)
        environment["PATH"] = os.pathsep.join((os.path.dirname(sys.executable), os.environ["PATH"]))
        command = ["passsearch-nvcc", "-O3", f"-arch={arch}", *form, "convolution.cu", "-o", self.program.name]
        subprocess.run(command, cwd=self.workspace.root, env=environment, check=True)
