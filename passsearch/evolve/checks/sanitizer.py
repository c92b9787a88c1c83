"""Runs a rewrite under compute-sanitizer's memcheck and racecheck."""

import contextlib
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from passsearch.compile.splice import WAITING
from passsearch.errors import PassSearchError
from passsearch.evolve.source.compiler import Compiled
from passsearch.formats.recording import Launch, Recording
from passsearch.nvidia.assemble import Assembler
from passsearch.nvidia.ptx import PtxModule
from passsearch.replay.executor import Candidate
from passsearch.workspace import Workspace

# The child prints this once the GPU has worked for it.
READY = "passsearch: ready"
_SECONDS = 600
_SAMPLED_BLOCKS = 8
# Padding keeps an overrun from landing in the next allocation.
_OPTIONS = {"memcheck": ("--padding", "1024", "--report-api-errors", "no"), "racecheck": ()}
_SUMMARY = re.compile(r"^=+ \w+ SUMMARY: (\d+)", re.MULTILINE)
_FINDING = re.compile(r"^=+ (?!COMPUTE-SANITIZER)(\S.*)", re.MULTILINE)

# Whole blocks leave at once, but for every so many and the last.
_SAMPLING = """{{
{{
.reg .b32 %sample<4>;
.reg .pred %skipped;
mov.u32 %sample0, %ctaid.z; mov.u32 %sample1, %nctaid.y; mov.u32 %sample2, %ctaid.y;
mad.lo.u32 %sample0, %sample0, %sample1, %sample2;
mov.u32 %sample1, %nctaid.x; mov.u32 %sample2, %ctaid.x;
mad.lo.u32 %sample0, %sample0, %sample1, %sample2;
rem.u32 %sample3, %sample0, {stride};
setp.ne.u32 %skipped, %sample3, 0;
setp.ne.and.u32 %skipped, %sample0, {last}, %skipped;
@%skipped ret;
}}
"""


# Two warps read what the other writes, with no barrier between.
_PLANTED_RACE = """
.visible .entry planted() {
.shared .align 4 .b8 cells[256];
.reg .b32 %r<6>;
.reg .pred %odd;
mov.u32 %r0, %tid.x; mov.u32 %r1, cells;
mad.lo.u32 %r2, %r0, 4, %r1; st.shared.u32 [%r2], %r0;
xor.b32 %r3, %r0, 32; mad.lo.u32 %r4, %r3, 4, %r1; ld.shared.u32 %r5, [%r4];
setp.eq.u32 %odd, %r5, 0x12345678;
@%odd trap;
ret;
}
"""


@dataclass(frozen=True)
class Report:
    """`finding` is empty for a rewrite that passes, and `verdict` says what it passed."""

    finding: str
    verdict: str


def find_sanitizer(assembler: Assembler) -> Path | None:
    beside = assembler.ptxas.with_name("compute-sanitizer")
    found = shutil.which("compute-sanitizer") or (beside if os.access(beside, os.X_OK) else None)
    return Path(found) if found else None


class Sanitizer:
    def __init__(self, program: Path, workspace: Workspace, assembler: Assembler) -> None:
        self._program, self._workspace, self._assembler = program, workspace, assembler

    def check(
        self, compiled: Compiled, original: Compiled, recording: Recording, others: Sequence[Recording]
    ) -> Report:
        """`others` count only where the original passes them."""
        with ThreadPoolExecutor(2) as beside:
            # racecheck looks only at shared memory.
            checks = (self._racecheck, self._find_planted_race) if ".shared" in compiled.ptx else ()
            racing = [beside.submit(check, compiled, recording) for check in checks]
            finding = self._run("memcheck", compiled.candidate, [recording, *others])
            if finding and others and self._run("memcheck", original.candidate, others):
                finding = self._run("memcheck", compiled.candidate, [recording])
        if not racing:
            return Report(finding, "passed memcheck, and has no shared memory to race on")
        race, planted = (future.result() for future in racing)
        verdict = (
            "passed memcheck and racecheck" if planted else "passed memcheck only; racecheck missed a planted race"
        )
        return Report(finding or race, verdict)

    def _find_planted_race(self, compiled: Compiled, recording: Recording) -> str:
        """A racecheck that sees nothing says just what one says that finds nothing."""
        candidate = Candidate(self._assembler.assemble(PtxModule(compiled.ptx).header + _PLANTED_RACE), "planted")
        launch = Launch(grid=(1, 1, 1), block=(64, 1, 1))
        return self._run("racecheck", candidate, [recording.replace(launch=launch, buffers=())])

    def _racecheck(self, compiled: Compiled, recording: Recording) -> str:
        """The tool is thousands of times slower than the kernel, and a race lies within one block."""
        candidate = compiled.candidate
        if not WAITING.search(compiled.ptx):
            ptx = sampled(compiled.ptx, candidate.symbol, math.prod(recording.launch.grid))
            candidate = Candidate(self._assembler.assemble(ptx), candidate.symbol)
        return self._run("racecheck", candidate, [recording])

    def _run(self, tool: str, candidate: Candidate, recordings: Sequence[Recording]) -> str:
        with tempfile.TemporaryDirectory(prefix="passsearch-") as scratch:
            Path(scratch, "kernel.cubin").write_bytes(candidate.cubin)
            for index, recording in enumerate(recordings):
                recording.save(Path(scratch, f"{index}.json"))
            child = [sys.executable, "-P", "-m", "passsearch.evolve.checks.sanitized", self._workspace.path, scratch]
            command = [self._program, "--tool", tool, *_OPTIONS[tool], *child, candidate.symbol]
            status, output = _run_to_the_end(list(map(str, command)))
        first, summary = _FINDING.search(output), _SUMMARY.search(output)
        if READY not in output or (status == 0 and not summary):
            cause = first[1] if first else output.strip()[-200:]
            raise PassSearchError(f"{self._program} cannot run here: {cause}. Mend it, or pass --no-sanitizer.")
        if status == 0 and summary and not int(summary[1]):
            return ""
        return f"{tool}: {first[1][:200] if first else 'it did not end'}"


def sampled(ptx: str, symbol: str, blocks: int) -> str:
    """The module, with a kernel that runs only a few of its blocks."""
    entry = PtxModule(ptx).symbols[symbol]
    signature, directives, body = entry.split_entry()
    # An odd stride does not keep to one column of the grid.
    prologue = _SAMPLING.format(stride=blocks // _SAMPLED_BLOCKS | 1, last=(blocks - 1) % (1 << 32))
    return ptx.replace(entry.text, signature + directives + prologue + body[1:])


def _run_to_the_end(command: list[str]) -> tuple[int | None, str]:
    search_path = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), str(Path(__file__).parents[3]))))
    environment = {**os.environ, "PYTHONPATH": search_path}
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=environment, start_new_session=True)
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS)
            status = process.poll()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        log.seek(0)
        return status, log.read().decode(errors="replace")
