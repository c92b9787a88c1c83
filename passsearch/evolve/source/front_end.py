"""Runs nvcc's device-side steps for one unit, on a copy of its sources in which one file differs."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from passsearch.errors import CompileError, DeclinedError, first_error
from passsearch.evolve.source.commands import Command
from passsearch.evolve.source.definition import as_bytes, read_source
from passsearch.nvidia.plan import nvcc
from passsearch.nvidia.plan.arguments import expand
from passsearch.nvidia.plan.model import Step, without
from passsearch.processes import DEFAULT_SECONDS, run_tool

# With flag 3, a line marker names a system header.
_OWN_FILE = re.compile(r'^# \d+ "([^<"\n][^"\n]*)"(?: [12])?$', re.MULTILINE)
_SCRATCH = "/passsearch-scratch"
_DEPENDENCY_FLAGS, _DEPENDENCY_OPTIONS = ("-MD", "-MMD", "-MP"), ("-MF", "-MT", "-MQ")
# It enters the names of symbols with internal linkage, which must agree between the PTX and the bitcode.
_MODULE_ID = "_00000000_7_unit_cu_00000000"


class FrontEnd:
    """Raises DeclinedError or CompileError where the command does not compile the unit."""

    def __init__(self, command: Command, source: Path, arch: str) -> None:
        self._folder = command.folder
        with tempfile.TemporaryDirectory(prefix="passsearch-") as scratch, contextlib.chdir(command.folder):
            words = expand("nvcc", command.arguments)
            plan = nvcc.read_plan(command.compiler, command.arguments, words, Path(scratch))
            units = (unit for unit in plan.units if unit.source.resolve() == source.resolve())
            device = next((device for unit in units for device in unit.devices if device.arch == arch), None)
        if not (device and device.preprocess and device.compile):
            raise DeclinedError(f"it does not compile {source.name} for {arch}")

        def movable(step: Step) -> Step:
            return Step(tuple(word.replace(scratch, _SCRATCH) for word in step.argv if word != "--gen_module_id_file"))

        self._environment = plan.step_environment
        self._preprocess = without(device.preprocess.argv, _DEPENDENCY_FLAGS, ("-o", *_DEPENDENCY_OPTIONS))
        self._input = movable(device.preprocess).value("-o") or ""
        self._to_ptx, self._to_bitcode = movable(device.compile), movable(device.emit_bitcode)
        self.text = self._run_preprocessor(self._preprocess)
        toolkit = Path(device.compile.argv[0]).resolve().parents[2] / "include"
        named = (command.folder / name for name in dict.fromkeys(_OWN_FILE.findall(self.text)))
        self.files = [path for path in named if path.is_file() and not path.resolve().is_relative_to(toolkit.resolve())]

    def preprocess(self, path: Path, contents: str, *flags: str) -> str:
        """The unit's text, had the file these contents."""
        with tempfile.TemporaryDirectory(prefix="passsearch-") as scratch:

            def mirrored(original: str | Path) -> Path:
                return Path(f"{scratch}{self._folder / original}")

            for file in self.files:
                if not mirrored(file).resolve().is_relative_to(Path(scratch).resolve()):
                    raise DeclinedError(f"the path {file} climbs above the root folder")
                os.makedirs(mirrored(file).parent, exist_ok=True)
                shutil.copy2(file, mirrored(file))
                mirrored(file).chmod(0o600)
                if file.samefile(path):
                    mirrored(file).write_bytes(as_bytes(contents))
            words = self._preprocess[:1]
            for before, word in zip(self._preprocess, self._preprocess[1:], strict=False):
                # A copied folder goes before its original, which still serves what was not copied.
                if word.startswith("-I") and word[2:] and mirrored(word[2:]).is_dir():
                    words.append(f"-I{mirrored(word[2:])}")
                elif before in ("-I", "-iquote") and mirrored(word).is_dir():
                    words += [str(mirrored(word)), before]
                words.append(str(mirrored(word)) if os.path.isfile(mirrored(word)) else word)
            return self._run_preprocessor([*words, *flags]).replace(f'"{scratch}/', '"/')

    def expand(self, text: str) -> str:
        """With only the macros that the text itself defines."""
        return self._run_preprocessor([self._preprocess[0], "-E", "-P", "-w", "-undef", "-x", "c++", "-"], text)

    def compile(self, text: str, with_bitcode: bool, seconds: float = DEFAULT_SECONDS) -> tuple[str, bytes | None]:
        """PTX, and bitcode where it is wanted and the compiler gives it."""
        with tempfile.TemporaryDirectory(prefix="passsearch-") as scratch, ThreadPoolExecutor(1) as beside:

            def placed(name: str | None) -> Path:
                return Path((name or "").replace(_SCRATCH, scratch))

            def run(step: Step) -> Path:
                run_tool([word.replace(_SCRATCH, scratch) for word in step.argv], seconds)
                if not (output := placed(step.value("-o"))).is_file():
                    raise CompileError("cicc wrote nothing")
                return output

            placed(self._input).write_bytes(as_bytes(text))
            placed(self._to_ptx.value("--module_id_file_name")).write_text(_MODULE_ID)
            bitcode = beside.submit(run, self._to_bitcode) if with_bitcode else None
            ptx = read_source(run(self._to_ptx))
            return ptx, bitcode.result().read_bytes() if bitcode and not bitcode.exception() else None

    def _run_preprocessor(self, words: Sequence[str], text: str = "") -> str:
        try:
            done = subprocess.run(
                words,
                input=as_bytes(text),
                cwd=self._folder,
                env=self._environment,
                capture_output=True,
                timeout=DEFAULT_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise CompileError(f"the preprocessor did not run: {error}") from error
        if done.returncode:
            raise CompileError(f"the preprocessor failed: {first_error(done.stderr.decode(errors='replace'))}")
        return done.stdout.decode(errors="surrogateescape")
