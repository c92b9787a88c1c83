"""Turns an MLIR file into a CUDA source and a C++ header, for `passsearch_add_mlir_kernel`.

Each kernel's body is its PTX as inline assembly. So the project's own compiler builds it, with or without the
wrapper, and it is registered, recorded and guarded as any other kernel is.
"""

import contextlib
import json
import re
from collections.abc import Sequence
from pathlib import Path

from passsearch.compile.mlir.lowering import find_prepared, lower_file
from passsearch.compile.mlir.stock import stock_body
from passsearch.compile.sandbox import Sandbox
from passsearch.errors import PassSearchError, UsageError, print_error
from passsearch.formats.document import write_atomically
from passsearch.formats.lowerings import MlirKernel, prepared_path
from passsearch.formats.options.tiling import stock_launch
from passsearch.nvidia.plan.mlir import HEADING
from passsearch.toolchain import find_libdevice

_USAGE = "usage: passsearch-cc --mlir FILE [FOLDER ARCHITECTURES TOOLKIT]"
# The oldest that CUDA 13 builds for.
_DEFAULT_CAPABILITY = 75


def main(words: Sequence[str]) -> int:
    """With only a file, checks that this host can build it."""
    try:
        if len(words) == 1:
            find_prepared(Path(words[0]))
        elif len(words) == 4:
            write_unit(Path(words[0]).absolute(), Path(words[1]), words[2], words[3])
        else:
            raise UsageError(_USAGE)
    except (PassSearchError, OSError) as error:
        print_error(error)
        return 2 if isinstance(error, UsageError) else 1
    return 0


def write_unit(source: Path, folder: Path, architectures: str, toolkit: str) -> None:
    """PTX for the oldest of CMake's `architectures` serves the others too."""
    arch = f"sm_{min(map(int, re.findall('[0-9]+', architectures)), default=_DEFAULT_CAPABILITY)}"
    libdevice = find_libdevice(toolkit).absolute()
    with contextlib.closing(Sandbox()) as sandbox:
        sandbox.start()
        lowerings = find_prepared(source) or lower_file(source, sandbox)
        kernels = lowerings.kernels.items()
        definitions = [
            _definition(name, kernel, sandbox.call(stock_body, name, kernel, arch, libdevice.read_bytes()))
            for name, kernel in kernels
        ]
    heading = HEADING + json.dumps([str(source), str(libdevice)])
    start = [heading, "#include <cuda_runtime_api.h>", "#include <stdint.h>"]
    declarations = (_launcher(name, kernel, " = 0") + ";" for name, kernel in kernels)
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(prepared_path(folder / source.name), lowerings.packed())
    write_atomically(folder / f"{source.name}.h", "\n".join(["#pragma once", *start, *declarations, ""]).encode())
    write_atomically(folder / f"{source.name}.cu", "\n".join([*start, *definitions, ""]).encode())


def _launcher(name: str, kernel: MlirKernel, default_stream: str = "") -> str:
    parameters = "".join(f"{of} argument{index}, " for index, of in enumerate(kernel.parameters))
    geometry = "" if kernel.extents else "dim3 grid, dim3 block, "
    return f"cudaError_t launch_{name}({geometry}{parameters}cudaStream_t stream{default_stream})"


def _definition(name: str, kernel: MlirKernel, ptx: str) -> str:
    bounds = f"__launch_bounds__({kernel.max_threads}) " if kernel.max_threads else ""
    lines = (json.dumps(line + "\n") for line in map(str.strip, ptx.splitlines()) if line)
    arguments = ", ".join(f"argument{index}" for index in range(len(kernel.parameters)))
    launch = stock_launch(kernel.extents) if kernel.extents else None
    geometry = f"dim3{launch.grid}, dim3{launch.block}" if launch else "grid, block"
    return "\n".join([
        f'extern "C" __global__ void {bounds}{name}({", ".join(kernel.parameters)}) {{',
        "#ifdef __CUDA_ARCH__", "  asm volatile(", *lines, "  );", "#endif", "}",
        _launcher(name, kernel) + " {",
        f"  ::{name}<<<{geometry}, 0, stream>>>({arguments});",
        "  return cudaGetLastError();",
        "}",
    ])  # fmt: skip
