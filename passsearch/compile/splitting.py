"""Compilers for many kernels. Each gets a small part of its unit, or a unit would cost the square of its kernels."""

import contextlib
import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from passsearch.compile.sandbox import Sandbox
from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.errors import PassSearchError
from passsearch.formats.capture import CapturedKernel
from passsearch.formats.inventory import Kernel
from passsearch.llvm.c_api import llvm, set_options
from passsearch.llvm.module import Module, Target
from passsearch.llvm.values import Linkage
from passsearch.workspace import Workspace

_PARTS = 4


def by_capture(kernels: Iterable[Kernel]) -> list[list[Kernel]]:
    # Hashing a capture would read all of its kernels.
    groups: dict[int, list[Kernel]] = defaultdict(list)
    for kernel in kernels:
        groups[id(kernel.capture)].append(kernel)
    return list(groups.values())


def stored_compilers(
    workspace: Workspace, kernels: Iterable[Kernel], sandbox: Sandbox
) -> Iterator[tuple[Kernel, KernelCompiler]]:
    """Capture by capture, so that each unit is read once."""
    for group in by_capture(kernels):
        unit = UnitCode.load(workspace, group[0].capture)
        yield from zip(group, compilers_for(unit, [kernel.code for kernel in group], sandbox), strict=True)


def compilers_for(unit: UnitCode, kernels: Sequence[CapturedKernel], sandbox: Sandbox) -> Iterator[KernelCompiler]:
    """In the kernels' order. Each yields the code that it would from the whole unit."""
    if not unit.bitcode or len(kernels) <= _PARTS:
        yield from (KernelCompiler(unit, kernel) for kernel in kernels)
        return
    target, size = Target(unit.ptx.target, unit.ptx.version), max(_PARTS, -(-len(kernels) // _PARTS))
    for start in range(0, len(kernels), size):
        group, part = kernels[start : start + size], copy.copy(unit)
        # A kernel that needs the IR meets the same failure, and reports it as its own.
        with contextlib.suppress(PassSearchError):
            part.bitcode = sandbox.call(_narrowed, unit.bitcode, target, {kernel.mangled for kernel in group})
        yield from compilers_for(part, group, sandbox)


def _narrowed(bitcode: bytes, target: Target, symbols: set[str]) -> bytes:
    # Passes visit a value's uses in order, so another order could give other code than a stored hash names.
    set_options(["-preserve-bc-uselistorder"])
    module = Module(bitcode, target)
    for variable in module.variables:
        if variable.name.startswith("llvm."):
            llvm().DeleteGlobal(variable.ref)
    for function in module.definitions:
        if llvm().GetLinkage(function.ref) != Linkage.AVAILABLE_EXTERNALLY:
            function.set_linkage(Linkage.EXTERNAL if function.name in symbols else Linkage.INTERNAL)
    module.run("globaldce")
    return module.bitcode()
