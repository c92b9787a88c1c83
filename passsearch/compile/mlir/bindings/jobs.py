"""What MLIR's server can be asked for."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

from mlir import ir
from mlir.dialects import llvm

from passsearch.compile.mlir.bindings.linalg.kernels import kernel_of
from passsearch.compile.mlir.bindings.linalg.reading import linalg_functions, nests_of
from passsearch.compile.mlir.bindings.operations import Operation, body, inside, run_passes, text_attribute
from passsearch.compile.mlir.bindings.passes import run_pass
from passsearch.compile.mlir.nests import Nest, shared_extents
from passsearch.errors import CompileError
from passsearch.formats.options.mlir_passes import split_mlir_pipeline
from passsearch.formats.options.tiling import Tiling

_TO_NVVM = "gpu.module(convert-gpu-to-nvvm{use-bare-ptr-memref-call-conv})"
# Only the conversion to NVVM knows the GPU's address spaces. The vector operations that it leaves are lowered after it.
_STOCK_LOWERING = (
    "convert-vector-to-scf{full-unroll},expand-strided-metadata,lower-affine,convert-scf-to-cf,"
    f"{_TO_NVVM},convert-vector-to-llvm,{_TO_NVVM},convert-nvvm-to-llvm,reconcile-unrealized-casts"
)
_MAX_REPORT = 600
_C_TYPES = {"f32": "float", "f64": "double", "index": "int64_t", **{f"i{n}": f"int{n}_t" for n in (8, 16, 32, 64)}}

# Made once in the server. Each job changes only its own fork's copy, and threads would not survive the fork.
_CONTEXT = ir.Context()
_CONTEXT.enable_multithreading(False)
# Else the bindings abort when a pass reports an error and still succeeds.
_CONTEXT.emit_error_diagnostics = True


@contextlib.contextmanager
def _parsed(text: str, origin: str) -> Iterator[Operation]:
    errors = []

    def note(diagnostic: ir.Diagnostic) -> bool:
        if diagnostic.severity == ir.DiagnosticSeverity.ERROR:
            place = str(diagnostic.location).removeprefix('loc("-"').removesuffix(")")
            errors.append(f"{origin}{place if place.startswith(':') else ''}: {diagnostic.message}")
        return True

    with _CONTEXT, ir.Location.unknown(), _CONTEXT.attach_diagnostic_handler(note):
        try:
            module = ir.Module.parse(text)
            yield module.operation
        except (ir.MLIRError, ValueError) as error:
            report = " ".join((errors[0] if errors else f"{origin}: {error}").split())
            raise CompileError(f"MLIR rejects {report[:_MAX_REPORT]}") from error


def _kernels(module: Operation) -> dict[str, Operation]:
    """Beside a gpu.func, a linalg function is host code."""
    kernels = {}
    for function in (function for function in inside(module, "gpu.func") if "gpu.kernel" in function.attributes):
        if (name := text_attribute(function, "sym_name")) in kernels:
            raise CompileError(f"two kernels are named {name}. C++ needs a name of its own for each.")
        kernels[name] = function
    return kernels or linalg_functions(module)


def signatures(source: str, origin: str) -> dict[str, dict[str, Any]]:
    """Each kernel's parameters as C types, its launch bounds, and its extents if it is a linalg kernel."""
    with _parsed(source, origin) as module:
        return {name: _signature(name, kernel) for name, kernel in _kernels(module).items()}


def _signature(name: str, kernel: Operation) -> dict[str, Any]:
    types = ir.TypeAttr(kernel.attributes["function_type"]).value.inputs
    is_bounded = "known_block_size" in kernel.attributes
    threads = math.prod(ir.DenseI32ArrayAttr(kernel.attributes["known_block_size"])) if is_bounded else None
    parameters = [_c_type(name, of) for of in types]
    if kernel.name == "func.func":
        return {"parameters": parameters, "extents": shared_extents(name, nests_of(kernel))}
    return {"parameters": parameters, "max_threads": threads}


def nests(source: str, origin: str, name: str) -> list[Nest]:
    with _parsed(source, origin) as module:
        return nests_of(_kernels(module)[name])


def _c_type(kernel: str, of: ir.Type) -> str:
    if isinstance(of, ir.MemRefType) and of.has_static_shape and of == ir.MemRefType.get(of.shape, of.element_type):
        return _C_TYPES.get(str(of.element_type), "void") + "*"
    if str(of) not in _C_TYPES:
        raise CompileError(
            f"{kernel} takes a {of}. A parameter must be a memref with a static shape and no layout or memory space, "
            f"or one of {', '.join(_C_TYPES)}"
        )
    return _C_TYPES[str(of)]


def lower(source: str, origin: str, name: str, choice: str | Tiling) -> str:
    """One kernel's LLVM IR, after a pipeline or a tiling."""
    with _parsed(source, origin) as module:
        kernels = _kernels(module)
        kernel = kernels.pop(name)
        for other in kernels.values():
            other.erase()
        if kernel.name == "func.func":
            kernel = kernel_of(kernel, choice if isinstance(choice, Tiling) else None)
        if choice and isinstance(choice, str):
            _transform(kernel, choice)
        alone = ir.Module.create()
        alone.body.append(kernel.parent)
        run_passes(alone.operation, _STOCK_LOWERING)
        return str(llvm.translate_module_to_llvmir(body(alone.operation).operations[0].operation))


def _transform(kernel: Operation, pipeline: str) -> None:
    """The affine passes take only a func.func, so the kernel's body moves to one and back."""
    if len(kernel.regions[0].blocks) > 1:
        return
    holder = ir.Module.create()
    for helper in inside(kernel.parent, "func.func", "memref.global"):
        holder.body.append(helper.clone(ip=False))
    signature = ir.FunctionType.get([argument.type for argument in body(kernel).arguments], [])
    attributes = {"sym_name": kernel.attributes["sym_name"], "function_type": ir.TypeAttr.get(signature)}
    function = ir.Operation.create("func.func", attributes=attributes, regions=1, ip=ir.InsertionPoint(holder.body))
    _move_body(kernel, function, "func.return")
    for step in split_mlir_pipeline(pipeline):
        run_pass(holder.operation, step)
    run_passes(holder.operation, "canonicalize,cse")
    _move_body(function, kernel, "gpu.return")


def _move_body(old: Operation, new: Operation, terminator: str) -> None:
    body(old).append_to(new.regions[0])
    *_, end = body(new).operations
    end.operation.erase()
    ir.Operation.create(terminator, ip=ir.InsertionPoint(body(new)))


def optimise_imported(imported: str, pipeline: str) -> str:
    """From the LLVM dialect to LLVM IR."""
    with _parsed(imported, "the imported kernel") as module:
        for step in split_mlir_pipeline(pipeline):
            run_pass(module, step)
        return str(llvm.translate_module_to_llvmir(module))
