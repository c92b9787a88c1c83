"""Selects kernels by a user's pattern, which may be a lambda's file and line."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from passsearch.compile.prepare.lambdas import lambda_label, may_run_a_lambda
from passsearch.compile.sandbox import Sandbox
from passsearch.compile.unit import UnitCode
from passsearch.errors import CompileError
from passsearch.formats.capture import Identity
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.kernel_names import short_name
from passsearch.llvm.module import Module, Target

# One colon, as no C++ name has.
_NAMES_A_LINE = re.compile(r"(?<![:?]):(?!:)")


def matching(inventory: Inventory, pattern: str | None) -> list[Kernel]:
    return inventory.matching(pattern, lambda_places(inventory, [pattern or ""]))


def lambda_places(inventory: Inventory, patterns: Iterable[str]) -> dict[Identity, str]:
    """Only the IR has them, so they are looked for only if a pattern could name one."""
    by_bitcode: dict[str, list[Kernel]] = defaultdict(list)
    for kernel in inventory.kernels if any(map(_NAMES_A_LINE.search, patterns)) else ():
        if kernel.capture.bitcode and may_run_a_lambda(kernel.code.name):
            by_bitcode[kernel.capture.bitcode].append(kernel)
    places: dict[Identity, str] = {}
    with contextlib.closing(Sandbox()) as sandbox:
        for kernels in by_bitcode.values():
            unit, symbols = UnitCode.load(inventory.workspace, kernels[0].capture), [k.code.mangled for k in kernels]
            with contextlib.suppress(CompileError):
                labels = sandbox.call(_labels, unit.bitcode or b"", Target(unit.ptx.target, unit.ptx.version), symbols)
                places |= {kernel.identity: short_name(label) for kernel, label in zip(kernels, labels, strict=True)}
    return places


def _labels(bitcode: bytes, target: Target, symbols: Sequence[str]) -> list[str]:
    module = Module(bitcode, target)
    return [lambda_label(kernel) if kernel else "" for kernel in map(module.function, symbols)]
