"""PTX to a loadable cubin, with the flags of the user's build."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from passsearch.formats.capture import Capture, code_store
from passsearch.formats.manifest import Toolchain
from passsearch.nvidia.elf import global_symbols
from passsearch.nvidia.ptx import PtxModule
from passsearch.processes import DEFAULT_SECONDS, run_tool
from passsearch.toolchain import cuda_tool_version, find_ptxas
from passsearch.workspace import Workspace


@dataclass(frozen=True)
class Assembler:
    ptxas: Path
    capture: Capture
    # Under separate compilation: the other units' cubins, which may define what this one calls.
    others: tuple[bytes, ...] = ()

    @classmethod
    def of(cls, workspace: Workspace, capture: Capture, every: Sequence[Capture] = ()) -> "Assembler":
        latest = {other.unit: other for other in every if other.relocatable and other.arch == capture.arch}
        linked = [other for other in latest.values() if capture.relocatable and other.unit != capture.unit]
        others = tuple(code_store(workspace).get(other.cubin) for other in linked if other.cubin)
        return cls(find_ptxas(capture.ptxas), capture, others)

    def toolchain(self, llvm: str | None) -> Toolchain:
        version, capture = cuda_tool_version(self.ptxas), self.capture
        return Toolchain(compiler=capture.compiler, ptxas=version, ptxas_flags=capture.ptxas_flags, llvm=llvm)

    def assemble(self, ptx: str, seconds: float = DEFAULT_SECONDS, link: bool = True) -> bytes:
        return self.assemble_with_log(ptx, seconds, link)[0]

    def assemble_with_log(
        self, ptx: str, seconds: float, link: bool = True, flags: Sequence[str] = ()
    ) -> tuple[bytes, str]:
        """`flags` are for what ptxas prints, and must not change the code."""
        with tempfile.TemporaryDirectory(prefix="passsearch-") as scratch:
            source, cubin = Path(scratch, "unit.ptx"), Path(scratch, "unit.cubin")
            source.write_text(ptx, errors="surrogateescape")
            arch = f"-arch={self.capture.arch}"
            log = run_tool([self.ptxas, arch, "-m64", *self.capture.ptxas_flags, *flags, source, "-o", cubin], seconds)
            if not (self.capture.relocatable and link):
                return cubin.read_bytes(), log
            inputs = [cubin]
            for index, other in enumerate(self._needed(ptx)):
                inputs.append(Path(scratch, f"{index}.cubin"))
                inputs[-1].write_bytes(other)
            linked = Path(scratch, "linked.cubin")
            run_tool([self.ptxas.with_name("nvlink"), arch, "-m64", *inputs, "-o", linked], seconds)
            return linked.read_bytes(), log

    def _needed(self, ptx: str) -> list[bytes]:
        """The cubins that define what the PTX leaves undefined, and what those leave undefined in turn."""
        missing = {symbol.name for symbol in PtxModule(ptx).symbols.values() if not symbol.is_definition}
        needed: list[bytes] = []
        remaining = dict(self._symbols)
        while found := next((cubin for cubin, (defined, _) in remaining.items() if defined & missing), None):
            defined, undefined = remaining.pop(found)
            needed.append(found)
            missing = (missing | undefined) - defined - {n for cubin in needed for n in self._symbols[cubin][0]}
        return needed

    @cached_property
    def _symbols(self) -> dict[bytes, tuple[set[str], set[str]]]:
        return {cubin: global_symbols(cubin) for cubin in self.others}
