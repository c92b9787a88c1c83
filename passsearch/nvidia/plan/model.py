"""A compiler's sub-steps, in terms common to nvcc and clang."""

import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from passsearch.errors import CompileError, first_error


@dataclass(frozen=True, eq=False)
class Step:
    """One sub-command. nvcc runs its steps through the shell, so they keep their `line`."""

    argv: tuple[str, ...]
    line: str = ""

    @property
    def tool(self) -> str:
        return os.path.basename(self.argv[0])

    def value(self, *options: str) -> str | None:
        """The last value of an option, whether joined by `=` or split."""
        found = None
        for word, following in zip(self.argv, (*self.argv[1:], None), strict=True):
            name, equals, joined = word.partition("=")
            if name in options:
                found = joined if equals else following
        return found

    def replacing(self, old: str, *new: str) -> "Step":
        return Step(tuple(part for word in self.argv for part in (new if word == old else (word,))))

    def adding(self, *words: str) -> "Step":
        return Step((*self.argv, *words), f"{self.line} {shlex.join(words)}" if self.line else "")

    def run(self, environment: Mapping[str, str]) -> None:
        """Runs quietly: the plain build has already printed every diagnostic."""
        command = ("/bin/sh", "-c", self.line) if self.line else self.argv
        try:
            done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
        except OSError as error:
            raise CompileError(f"{self.tool} did not start: {error.strerror}") from error
        if done.returncode:
            raise CompileError(f"{self.tool} failed: {first_error(done.stderr + done.stdout)}")


@dataclass
class DeviceCode:
    """A unit's code for one architecture. `assemble` is None where only PTX is embedded."""

    arch: str
    ptx: Path
    emit_bitcode: Step
    bitcode: Path
    arithmetic: dict[str, bool]
    libdevice: Path | None = None
    assemble: Step | None = None
    cubin: Path | None = None
    ptxas_flags: tuple[str, ...] = ()
    relocatable: bool = False
    declined: str = ""
    # From the source to PTX, where those are two steps that can be run again.
    preprocess: Step | None = None
    compile: Step | None = None
    # For a unit that was generated from MLIR: the file with the LLVM IR of its kernels.
    lowerings: Path | None = None


@dataclass
class Unit:
    """One CUDA source file on its way to one object."""

    source: Path
    devices: list[DeviceCode]
    bundle: Step
    fatbin: Path
    compile_host: Step
    compile_guard: Step
    object: Path
    macros: tuple[str, ...]
    weak_stubs: bool


@dataclass
class Plan:
    """How to run the real compiler so that its intermediate files stay, and what it will do."""

    compiler: Literal["nvcc", "clang"]
    command: list[str]
    command_environment: dict[str, str]
    step_environment: dict[str, str]
    units: list[Unit]
    # What turns the units' objects into the final output, such as a link.
    finish: list[Step]
    outputs: list[Path]
    dependency_files: list[Path]
    # Files that the run leaves under one name and the steps expect under another.
    moves: list[tuple[Path, Path]] = field(default_factory=list)
    keeps_objects: bool = True
    # Intermediate files outside the scratch folder, which the plain compiler would have deleted.
    temporaries: list[Path] = field(default_factory=list)


def macros_of(argv: Sequence[str]) -> tuple[str, ...]:
    """The user's macro definitions on a preprocessor's command line."""
    joined = (following if word == "-D" else word[2:] for word, following in pairs(argv) if word.startswith("-D"))
    return tuple(sorted({macro for macro in joined if not macro.startswith(("__", "CUDA_DOUBLE_MATH"))}))


def pairs(argv: Sequence[str]) -> list[tuple[str, str]]:
    """Each word with the one after it."""
    return list(zip(argv, (*argv[1:], ""), strict=False))


def without(argv: Sequence[str], flags: Sequence[str] = (), valued: Sequence[str] = ()) -> list[str]:
    """Drops flags, and options with their values, joined by `=` or split."""
    kept = []
    words = iter(argv)
    for word in words:
        if word in valued:
            next(words, None)
        elif word not in flags and word.partition("=")[0] not in valued:
            kept.append(word)
    return kept


def ptxas_flags(step: Step, ptx: str) -> tuple[str, ...]:
    """The flags that shape machine code: no files, architecture or reporting."""
    flags = ("-m64", ptx, "-v", "--verbose", "-lineinfo", "--generate-line-info", "-w", "--disable-warnings")
    return tuple(without(step.argv[1:], flags, ("-o", "--output-file", "-arch", "--gpu-name")))
