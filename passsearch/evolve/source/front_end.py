"""Runs the compiler's device-side steps for one unit, on a copy of its sources in which some files differ."""

import contextlib
import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from passsearch.errors import CompileError, DeclinedError, first_error
from passsearch.evolve.source.commands import Command
from passsearch.evolve.source.definition import as_bytes, read_source
from passsearch.evolve.source.mirror import Contents, mirrored
from passsearch.formats.capture import Capture
from passsearch.nvidia.plan import clang, nvcc
from passsearch.nvidia.plan.arguments import expand
from passsearch.nvidia.plan.model import DeviceCode, Step, without
from passsearch.processes import DEFAULT_SECONDS, run_tool

# With flag 3, a line marker names a system header.
_OWN_FILE = re.compile(r'^# \d+ "([^<"\n][^"\n]*)"(?: [12])?$', re.MULTILINE)
_SCRATCH = "/passsearch-scratch"
_DEPENDENCY_FLAGS = ("-MD", "-MMD", "-MP", "-sys-header-deps")
_DEPENDENCY_OPTIONS = ("-MF", "-MT", "-MQ", "-dependency-file")
# It enters the names of symbols with internal linkage, which must agree between the PTX and the bitcode.
_MODULE_ID = "_00000000_7_unit_cu_00000000"
# Planning changes the working folder, which all threads share.
_PLANNING = threading.Lock()


class _Steps(NamedTuple):
    # Writes to its standard output.
    preprocess: list[str]
    # Where the other two read that text.
    text_file: str
    to_ptx: Step
    to_bitcode: Step


def _nvcc_steps(device: DeviceCode, scratch: str) -> _Steps:
    def movable(step: Step) -> Step:
        return Step(tuple(word.replace(scratch, _SCRATCH) for word in step.argv if word != "--gen_module_id_file"))

    if not (device.preprocess and device.compile):
        raise DeclinedError("nvcc does not preprocess it")
    preprocess = without(device.preprocess.argv, _DEPENDENCY_FLAGS, ("-o", *_DEPENDENCY_OPTIONS))
    text_file = movable(device.preprocess).value("-o") or ""
    return _Steps(preprocess, text_file, movable(device.compile), movable(device.emit_bitcode))


def _clang_steps(device: DeviceCode, scratch: str) -> _Steps:
    """clang preprocesses and compiles in one step, which is split here."""
    actions, lines = ("-emit-llvm-bc", "-disable-llvm-passes"), "-debug-info-kind=line-tables-only"
    # Debug data must name files as the preprocessor does.
    debugging = ("-debug-info-kind", "-fdebug-compilation-dir", "-fdebug-prefix-map")
    *common, _, _, source = without(
        device.emit_bitcode.argv, (*actions, *_DEPENDENCY_FLAGS), ("-o", *_DEPENDENCY_OPTIONS, *debugging)
    )
    text_file = f"{_SCRATCH}/unit.cui"
    compiling = (*without(common, (), ("-include",)), "-w", "-x", "cuda-cpp-output", text_file)
    return _Steps(
        [*common, "-E", "-x", "cuda", source],
        text_file,
        Step((*compiling, "-S", "-o", f"{_SCRATCH}/unit.ptx")),
        Step((*compiling, *actions, lines, "-fdebug-compilation-dir=/", "-o", f"{_SCRATCH}/unit.bc")),
    )


class FrontEnd:
    """Raises DeclinedError or CompileError where the command does not compile the unit."""

    def __init__(self, command: Command, root: Path, capture: Capture) -> None:
        self.command, self._root = command, root
        planner, steps_of = (nvcc, _nvcc_steps) if capture.compiler == "nvcc" else (clang, _clang_steps)
        with _PLANNING, tempfile.TemporaryDirectory(prefix="passsearch-") as scratch, contextlib.chdir(command.folder):
            arguments = (*command.flags, "-c", command.source, "-o", f"{scratch}/unit.o")
            plan = planner.read_plan(command.compiler, arguments, expand(capture.compiler, arguments), Path(scratch))
        device = next((device for unit in plan.units for device in unit.devices if device.arch == capture.arch), None)
        if not (device and device.assemble):
            raise DeclinedError(f"it does not compile {capture.unit} for {capture.arch}")
        self._environment = {**plan.step_environment, "TMPDIR": tempfile.gettempdir()}
        self._steps = steps_of(device, scratch)
        self.text = self._run("the preprocessor", self._steps.preprocess)
        toolkit = (Path(device.assemble.argv[0]).resolve().parents[1] / "include").resolve()
        paths = {name: (command.folder / name).resolve() for name in _OWN_FILE.findall(self.text)}
        # The resolved paths, by the names that the compiler uses.
        self.files = {name: path for name, path in paths.items() if path.is_file() and toolkit not in path.parents}

    def preprocess(self, contents: Contents, *flags: str) -> str:
        """The unit's text, had its files these contents."""
        with mirrored(self._root, self.command.folder, list(self.files), contents) as mirror:
            words = self._steps.preprocess
            # clang wants -cc1 first.
            start = 1 + (words[1] == "-cc1")
            words = [*words[:start], *mirror.search_flags(words), *mirror.redirected(words[start:]), *flags]
            return mirror.unmirrored(self._run("the preprocessor", words))

    def build(self, contents: Contents) -> None:
        """Runs the whole command, which also compiles the host side and every other architecture."""
        command = self.command
        with mirrored(self._root, command.folder, list(self.files), contents) as mirror:
            words = mirror.redirected([*command.flags, "-c", command.source])
            searched, output = mirror.search_flags(self._steps.preprocess), str(mirror.scratch / "unit.o")
            self._run(os.path.basename(command.compiler), [command.compiler, *searched, *words, "-o", output])

    def expand(self, text: str) -> str:
        """With only the macros that the text itself defines. It needs nvcc."""
        return self._run(
            "the preprocessor", [self._steps.preprocess[0], "-E", "-P", "-w", "-undef", "-xc++", "-"], text
        )

    def compile(self, text: str, with_bitcode: bool) -> tuple[str, bytes | None]:
        """PTX, and bitcode where it is wanted and the compiler gives it."""
        steps = self._steps
        with tempfile.TemporaryDirectory(prefix="passsearch-") as scratch, ThreadPoolExecutor(1) as beside:

            def placed(name: str | None) -> Path:
                return Path((name or "").replace(_SCRATCH, scratch))

            def run(step: Step) -> Path:
                run_tool([word.replace(_SCRATCH, scratch) for word in step.argv], DEFAULT_SECONDS)
                if not (output := placed(step.value("-o"))).is_file():
                    raise CompileError(f"{step.tool} wrote nothing")
                return output

            placed(steps.text_file).write_bytes(as_bytes(text))
            if module_id := steps.to_ptx.value("--module_id_file_name"):
                placed(module_id).write_text(_MODULE_ID)
            bitcode = beside.submit(run, steps.to_bitcode) if with_bitcode else None
            ptx = read_source(run(steps.to_ptx))
            return ptx, bitcode.result().read_bytes() if bitcode and not bitcode.exception() else None

    def _run(self, tool: str, words: Sequence[str], text: str = "") -> str:
        try:
            done = subprocess.run(
                words,
                input=as_bytes(text),
                cwd=self.command.folder,
                env=self._environment,
                capture_output=True,
                timeout=DEFAULT_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise CompileError(f"{tool} did not run: {error}") from error
        if done.returncode:
            raise CompileError(f"{tool} failed: {first_error(done.stderr.decode(errors='replace'))}")
        return done.stdout.decode(errors="surrogateescape")
