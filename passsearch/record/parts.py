"""Tells the running recorder which bytes of an arena a launch can reach, or gives it a probe that finds them.

It asks only when it meets a large allocation, so a kernel's IR is read only then. A wrong answer costs a recording,
never a result: the baseline's replay would differ from the application's.
"""

import contextlib
import json
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from passsearch.analysis.accesses import Elsewhere, Trace
from passsearch.analysis.reach.extents import Extents, access_extents
from passsearch.compile.sandbox import Sandbox
from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.errors import PassSearchError
from passsearch.formats.document import write_atomically
from passsearch.formats.guard import Slot
from passsearch.formats.inventory import Inventory
from passsearch.formats.recording import Launch
from passsearch.llvm.module import KernelIr
from passsearch.record.probe import probe_ptx

_POLL_SECONDS = 0.01


@contextlib.contextmanager
def answering(inventory: Inventory, folder: Path) -> Iterator[None]:
    has_ended = threading.Event()
    (folder / "questions").mkdir()
    with ThreadPoolExecutor(1) as pool:
        serving = pool.submit(_serve, inventory, folder, has_ended)
        try:
            yield
        finally:
            has_ended.set()
        serving.result()


def _serve(inventory: Inventory, folder: Path, has_ended: threading.Event) -> None:
    @cache
    def finding(examine: Callable[[KernelIr], Any], symbol: str) -> Any:
        kernels = {kernel.identity: kernel for kernel in reversed(inventory.by_symbol.get(symbol, []))}.values()
        with contextlib.suppress(PassSearchError):
            # One name in several units, or for several architectures, must mean the same.
            compilers = (KernelCompiler(UnitCode.load(inventory.workspace, k.capture), k.code) for k in kernels)
            found = [sandbox.call(examine, compiler.prepared_ir(sandbox)) for compiler in compilers]
            return found[0] if found and found.count(found[0]) == len(found) else None
        return None

    with contextlib.closing(Sandbox()) as sandbox:
        while not has_ended.wait(_POLL_SECONDS):
            for path in (folder / "questions").glob("*.json"):
                question, answer = json.loads(path.read_bytes()), ""
                path.unlink()
                launch, symbol = Launch.model_validate(question["launch"]), question["symbol"]
                # A program that was built from other source may pass other arguments.
                with contextlib.suppress(IndexError):
                    if path.name.startswith("reach"):
                        answer = _extents_answer(launch, finding(_reach, symbol))
                    elif not (launch.cluster or launch.cooperative):
                        answer = _probe_answer(launch, finding(probe_ptx, symbol))
                # On a full disk the recorder gives up too, and says why.
                with contextlib.suppress(PassSearchError):
                    write_atomically(path.with_suffix(".answer"), (answer or "unknown\n").encode())


def _reach(ir: KernelIr) -> tuple[set[Slot], Extents] | None:
    """The pointers that it goes through, and their extents. None if it also follows pointers that it loads."""
    trace = Trace(*ir.open())
    if any(Elsewhere.UNKNOWN in access.roots for access in trace.accesses):
        return None
    return {slot for access in trace.accesses for slot in access.slots}, access_extents(trace)


def _extents_answer(launch: Launch, reach: tuple[set[Slot], Extents] | None) -> str:
    """A word, and then a line for each pointer: its slot, its address, and its extent or two zeros."""
    if not reach:
        return ""
    extents = reach[1].at(launch)
    rows = ((*slot, launch.integer(slot), *extents.get(slot, (0, 0))) for slot in sorted(reach[0]))
    return "known\n" + "".join(" ".join(map(str, row)) + "\n" for row in rows)


def _probe_answer(launch: Launch, probe: tuple[str, list[Slot | None]] | None) -> str:
    """A word; a count; a line for each span, with the slot and address of its argument; and the PTX."""
    if not probe:
        return ""
    ptx, slots = probe
    rows = (f"{slot[0]} {slot[1]} {launch.integer(slot)}\n" if slot else "- - 0\n" for slot in slots)
    return f"known\n{len(slots)}\n{''.join(rows)}{ptx}"
