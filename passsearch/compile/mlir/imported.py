"""An MLIR stage for a CUDA kernel: its LLVM IR goes into MLIR's LLVM dialect, through passes, and back."""

import tempfile
from dataclasses import replace
from pathlib import Path

from passsearch.compile.mlir.server import call_mlir
from passsearch.compile.sandbox import Sandbox
from passsearch.errors import DeclinedError
from passsearch.formats.options.mlir_passes import GENERIC, split_mlir_pipeline
from passsearch.llvm.module import KernelIr
from passsearch.processes import run_tool
from passsearch.toolchain import find_mlir_translate


def through_mlir(ir: KernelIr, pipeline: str, sandbox: Sandbox) -> KernelIr:
    if structured := [step.name for step in split_mlir_pipeline(pipeline) if step.name not in GENERIC]:
        raise DeclinedError(f"the MLIR pass {structured[0]} needs a kernel that is written in MLIR")
    translate = find_mlir_translate()
    with tempfile.TemporaryDirectory(prefix="passsearch-") as scratch:
        source, imported = Path(scratch, "kernel.bc"), Path(scratch, "kernel.mlir")
        source.write_bytes(ir.bitcode)
        run_tool([translate, "--import-llvm", source, "-o", imported], sandbox.seconds)
        text = call_mlir(sandbox, "optimise_imported", imported.read_text(), pipeline)
    return replace(ir, bitcode=text.encode())
