"""The code that an MLIR kernel has in a plain build: its stock lowering, then `default<O3>`."""

from passsearch.compile.prepare.extract import KernelSource, extract
from passsearch.errors import CompileError
from passsearch.formats.capture import Arithmetic
from passsearch.formats.lowerings import STOCK, MlirKernel
from passsearch.formats.recipe import DEFAULT_PASSES
from passsearch.llvm.module import Module, Target
from passsearch.nvidia.plan.mlir import ARITHMETIC
from passsearch.nvidia.ptx import Parameter, PtxModule

# The newest that CUDA 12.9 reads.
_PTX_VERSION = "8.8"
_SCALAR = Parameter(size=8, alignment=8, is_aggregate=False)


def stock_body(name: str, kernel: MlirKernel, arch: str, libdevice: bytes) -> str:
    """Runs in the sandbox. One block of PTX that needs nothing outside it but the kernel's parameters."""
    code, target, parameters = kernel.lowered[STOCK].encode(), Target(arch, _PTX_VERSION), len(kernel.parameters)
    source = KernelSource(code, libdevice, name, target, Arithmetic(**ARITHMETIC), (_SCALAR,) * parameters, frozenset())
    module = Module(code, target)
    entry = extract(module, source)
    module.force_inlining(entry)
    module.run(DEFAULT_PASSES)
    own, *others = PtxModule(module.ptx()).reached([name])
    if outside := [symbol.name for symbol in others if not (symbol.is_variable and symbol.is_definition)]:
        raise CompileError(
            f"{name} needs {outside[0]}. An MLIR kernel can have no printf, heap, recursion, "
            "dynamic shared memory or global variable that changes."
        )
    return "\n".join(["{", *(symbol.text for symbol in others), own.split_entry()[2], "}"])
