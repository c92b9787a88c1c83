"""Compiles each variant again, to set its code beside the original's."""

import contextlib
import math
import os
import queue
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial

from passsearch.compile.sandbox import Sandbox
from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.errors import DeclinedError, PassSearchError
from passsearch.formats.bundle import Bundle
from passsearch.formats.document import Dim3
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.manifest import Variant
from passsearch.guard.admission import maps_of
from passsearch.guard.launch_maps import Geometry, mapped, mapped_block
from passsearch.nvidia.assemble import Assembler
from passsearch.nvidia.limits import occupancy
from passsearch.nvidia.ptx import PtxModule
from passsearch.nvidia.resources import Resources, measure_resources
from passsearch.report.html.ptx_difference import PtxDifference, compare_ptx
from passsearch.report.results import KernelResult
from passsearch.toolchain import find_llvm
from passsearch.wrap.rebuild import rebuild


@dataclass(frozen=True)
class Footprint:
    resources: Resources
    block: Dim3 | None
    occupancy: float | None


@dataclass(frozen=True)
class Inspection:
    before: Footprint
    after: Footprint
    difference: PtxDifference


@dataclass(frozen=True)
class Unavailable:
    reason: str
    is_stale: bool = False


_CHANGED = Unavailable("the kernel's code or flags have changed", is_stale=True)
_NO_CAPTURE = Unavailable("this workspace has no capture of the kernel. Build through the wrapper")

# By the keys of a kernel and of its variant's recipe.
Inspections = dict[tuple[str, str], Inspection | Unavailable]


def inspect_variants(inventory: Inventory, results: Sequence[KernelResult], bundle: Bundle) -> Inspections:
    kernels = {kernel.identity: kernel for kernel in inventory.kernels}
    # Neighbours share a unit, so that few are in memory at once.
    tuned = sorted((result for result in results if result.variants), key=lambda r: (r.kernel.unit, r.kernel.arch))
    workers = len(os.sched_getaffinity(0))
    load_unit = lru_cache(workers)(partial(UnitCode.load, inventory.workspace))
    sandboxes = [Sandbox() for _ in range(workers)]
    idle: queue.LifoQueue[Sandbox] = queue.LifoQueue()

    def inspect(result: KernelResult) -> Sequence[Inspection | Unavailable]:
        if not (kernel := kernels.get(result.kernel)):
            return [_CHANGED if result.is_stale else _NO_CAPTURE] * len(result.variants)
        sandbox = idle.get()
        try:
            inspector = _Inspector(inventory, kernel, load_unit(kernel.capture), result, bundle)
            return [inspector.inspect(variant, sandbox) for variant in result.variants]
        except (PassSearchError, OSError) as error:
            return [Unavailable(str(error))] * len(result.variants)
        finally:
            idle.put(sandbox)

    with contextlib.ExitStack() as stack:
        for sandbox in sandboxes:
            idle.put(stack.enter_context(contextlib.closing(sandbox)))
        pool = stack.enter_context(ThreadPoolExecutor(workers))
        return {
            (result.kernel.key, variant.recipe.key): inspection
            for result, inspections in zip(tuned, pool.map(inspect, tuned), strict=True)
            for variant, inspection in zip(result.variants, inspections, strict=True)
        }


class _Inspector:
    def __init__(self, inventory: Inventory, kernel: Kernel, unit: UnitCode, result: KernelResult, bundle: Bundle):
        self._kernel, self._ptx, self._result, self._bundle = kernel, unit.ptx, result, bundle
        self._compiler = KernelCompiler(unit, kernel.code)
        self._assembler = Assembler.of(inventory.workspace, kernel.capture)
        mangled = kernel.code.mangled
        self._original = measure_resources(self._assembler, unit.ptx.subset([mangled]), mangled)

    def inspect(self, variant: Variant, sandbox: Sandbox) -> Inspection | Unavailable:
        code = self._kernel.code
        try:
            if variant.recipe.route == "llvm" and not self._bundle.read(code.hash, variant):
                # Else a host without LLVM would call the variant stale.
                find_llvm()
            toolchain = self._assembler.toolchain(None)
            fragment = rebuild(self._compiler, variant, toolchain, self._bundle, sandbox).fragment
            text = self._ptx.subset(fragment.references) + fragment.text
            resources = measure_resources(self._assembler, text, fragment.symbol)
        except PassSearchError as error:
            return Unavailable(str(error), isinstance(error, DeclinedError))
        targets = (target for target in self._result.targets if variant.guard.block in (None, target.block))
        launch = next((target.samples[0].recording.launch for target in targets), None)
        block, dynamic = (launch.block, launch.shared_bytes) if launch else (variant.guard.block, 0)
        maps = maps_of(variant.guard)
        own = mapped(maps, Geometry(variant.guard.grid, block, dynamic)) if variant.guard.grid and block else None
        launched = block and mapped_block(maps, block), own.shared_bytes if own else dynamic
        return Inspection(
            self._footprint(self._original, block, dynamic),
            self._footprint(resources, *launched),
            compare_ptx(_code(self._ptx, code.mangled), _code(PtxModule(text), fragment.symbol), code.mangled),
        )

    def _footprint(self, resources: Resources, block: Dim3 | None, dynamic_shared: int) -> Footprint:
        arch, shared = self._kernel.identity.arch, resources.shared + dynamic_shared
        resident = occupancy(arch, math.prod(block), resources.registers, shared) if block else None
        return Footprint(resources, block, resident)


def _code(module: PtxModule, entry: str) -> str:
    return "\n".join(symbol.text for symbol in module.reached([entry]) if not symbol.is_variable)
