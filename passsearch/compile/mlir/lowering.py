"""Lowers the kernels of an MLIR file, and finds the pipelines or tilings that give distinct code for each."""

import contextlib
from collections import deque
from pathlib import Path

from pydantic import ValidationError

from passsearch.compile.mlir.server import call_mlir
from passsearch.compile.mlir.tilings import promising_tilings
from passsearch.compile.sandbox import Sandbox
from passsearch.errors import CompileError, DeclinedError, PassSearchError
from passsearch.formats.document import describe, read_text
from passsearch.formats.lowerings import STOCK, Lowering, Lowerings, MlirKernel, prepared_path
from passsearch.formats.options.mlir_passes import MlirPass, split_mlir_pipeline
from passsearch.toolchain import INSTALL_MLIR, has_mlir

# Each pass with its factors, which stop at the first that changes nothing.
# What LLVM cannot do for itself comes first.
_STEPS = {
    "fuse": (0,),
    "scalar-replace": (0,),
    "unroll-and-jam": (2, 4, 8, 16),
    "vectorize": (2, 4),
    "hoist-accesses": (0,),
    "hoist": (0,),
    "tile": (4, 16),
    "unroll": (4, 16),
}
# For one pipeline. One that takes longer is left out.
EXPLORING_SECONDS = 20.0
_MAX_CANDIDATES, _MAX_ATTEMPTS = 48, 128
_MAX_IR_CHARACTERS = 1 << 20


def read_source(path: Path) -> str:
    return read_text(path, "MLIR file", "Name a file that holds a gpu.module.").replace("\r\n", "\n")


def find_prepared(path: Path) -> Lowerings | None:
    """None where this host can lower the file itself, and nothing current was prepared."""
    source, beside = read_source(path), prepared_path(path)
    prepared = Lowerings.load(beside) if beside.exists() else None
    if prepared and prepared.source == source:
        return prepared
    if has_mlir():
        return None
    raise PassSearchError(
        f"{path.name} needs MLIR, which is not installed{f', and {beside.name} is out of date' if prepared else ''}. "
        f"{INSTALL_MLIR} Or run `passsearch prepare {path.name}` on a host that has it, and copy {beside.name} here."
    )


def lower_file(path: Path, sandbox: Sandbox) -> Lowerings:
    """Only the stock lowerings."""
    source = read_source(path)
    kernels = call_mlir(sandbox, "signatures", source, path.name)
    if not kernels:
        raise CompileError(
            f"{path.name} has no kernel. Put a `gpu.func @name(...) kernel` in a gpu.module, "
            "or write a func.func of linalg operations."
        )
    for name, kernel in kernels.items():
        kernel["lowered"] = {STOCK: call_mlir(sandbox, "lower", source, path.name, name, STOCK)}
    try:
        return Lowerings(file_name=path.name, source=source, kernels=kernels)
    except ValidationError as error:
        raise CompileError(f"a kernel of {path.name} cannot be called from C++: {describe(error)}") from error


def lowered_ir(lowerings: Lowerings, kernel: str, choice: Lowering, sandbox: Sandbox) -> str:
    if kernel not in lowerings.kernels:
        raise DeclinedError(f"{lowerings.file_name} does not hold this kernel")
    known = lowerings.kernels[kernel].candidates.get(choice)
    return known or str(call_mlir(sandbox, "lower", lowerings.source, lowerings.file_name, kernel, choice))


def explored(lowerings: Lowerings, sandbox: Sandbox) -> Lowerings:
    if lowerings.is_explored:
        return lowerings
    kernels = {name: _with_candidates(lowerings, name, sandbox) for name in lowerings.kernels}
    return lowerings.replace(kernels=kernels, is_explored=True)


def _with_candidates(lowerings: Lowerings, name: str, sandbox: Sandbox) -> MlirKernel:
    kernel = lowerings.kernels[name]
    if not kernel.extents:
        return kernel.replace(lowered=_explore(lowerings, name, sandbox))
    tiled = []
    for tiling in promising_tilings(
        kernel.extents, call_mlir(sandbox, "nests", lowerings.source, lowerings.file_name, name)
    ):
        with contextlib.suppress(CompileError, DeclinedError):
            if len(code := lowered_ir(lowerings, name, tiling, sandbox)) <= _MAX_IR_CHARACTERS:
                tiled.append((tiling, code))
    return kernel.replace(tiled=tiled)


def _explore(lowerings: Lowerings, kernel: str, sandbox: Sandbox) -> dict[str, str]:
    """Breadth first through the orders of the passes, so each result keeps its shortest pipeline."""
    found = dict(lowerings.kernels[kernel].lowered)
    pending, attempts = deque([STOCK]), 0
    while pending and attempts < _MAX_ATTEMPTS and len(found) <= _MAX_CANDIDATES:
        start = pending.popleft()
        used = split_mlir_pipeline(start)
        for name in (name for name in _STEPS if all(step.name != name for step in used)):
            for factor in _STEPS[name]:
                pipeline = ",".join(map(str, (*used, MlirPass(name, factor))))
                attempts += 1
                try:
                    code = lowered_ir(lowerings, kernel, pipeline, sandbox)
                except (CompileError, DeclinedError):
                    continue
                if code == found[start]:
                    break
                if code not in found.values() and len(code) <= _MAX_IR_CHARACTERS:
                    found[pipeline] = code
                    pending.append(pipeline)
    return found
