"""The command lines that may have compiled a unit. The unit's own PTX decides among them."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from passsearch.errors import FormatError, UsageError, warn
from passsearch.formats.capture import Capture
from passsearch.formats.document import read_text
from passsearch.nvidia.plan.model import without
from passsearch.nvidia.plan.source_flags import source_flags
from passsearch.programs import programs_named
from passsearch.toolchain import LLVM_MAJOR, find_nvcc, find_ptxas

_COMPILERS = {
    "nvcc": re.compile(r"(?:passsearch-)?nvcc|nvcc_wrapper"),
    "clang": re.compile(r"(?:.*-)?clang(?:\+\+)?(?:-[\d.]+)?"),
}
_DATABASE = "compile_commands.json"
# With these, a trial compile would write among the user's files, or would link.
_DROPPED_FLAGS = (
    "-c", "--compile", "--keep", "-keep", "--save-temps", "-save-temps", "-MD", "-MMD", "-MP", "-run", "--run", "-lib",
    "--lib", "--generate-dependencies-with-compile", "--generate-nonsystem-dependencies-with-compile", "-objtemp",
    "--objdir-as-tempdir",
)  # fmt: skip
_DROPPED_OPTIONS = (
    "-o", "--output-file", "--output", "-odir", "--output-directory", "--keep-dir", "-keep-dir", "-MF", "-MT", "-MQ",
    "-MJ", "--dependency-output", "--dependency-target-name", "-time", "--time", "--serialize-diagnostics",
)  # fmt: skip
_INPUT = re.compile(r"[^-].*\.(?:cu|c|cc|cpp|cxx|o|a|so[.\d]*)")
_INCLUDING = ("-include", "--include", "--pre-include")


@dataclass(frozen=True)
class Command:
    """Compiles `source` alone. `flags` name no input and no output."""

    folder: Path
    compiler: str
    flags: tuple[str, ...]
    source: str
    origin: str


def given_command(root: Path, capture: Capture, words: Sequence[str]) -> Command:
    if not (command := _command(Path.cwd(), words, root, capture, "the command that you gave")):
        raise UsageError(
            f"{shlex.join(words)} is no command line of {capture.compiler} that names {capture.unit}. "
            "To choose a kernel, use --kernel RE."
        )
    return command


def candidate_commands(root: Path, capture: Capture, related: Command | None = None) -> Iterator[Command]:
    """`related` compiles another unit of the project, and a Makefile mostly gives all the same flags."""
    source = (root / capture.unit).resolve()
    above = (folder for folder in (root / capture.output).resolve().parents if not root.is_relative_to(folder))
    for database in dict.fromkeys(folder / _DATABASE for folder in (*above, root, root / "build")):
        if database.is_file():
            yield from _listed(database, root, capture)
    compiler, flags = (
        (_nvcc(capture), _nvcc_flags(capture)) if capture.compiler == "nvcc" else (_clang(), _clang_flags(capture))
    )
    if (own := capture.invocation) and (folder := (root / own.folder).resolve()).is_dir():
        # It may have been made in another copy of the project.
        named = own.source if (folder / own.source).resolve() == source else str(source)
        yield Command(folder, compiler, (*flags, *source_flags(own.flags)), named, "the build's own flags")
    if related:
        spelled = str(source) if os.path.isabs(related.source) else os.path.relpath(source, related.folder)
        yield replace(related, source=spelled)
    yield Command(root, compiler, ("-O3", *flags), str(source), "the capture's flags alone")


def _listed(database: Path, root: Path, capture: Capture) -> Iterator[Command]:
    try:
        for entry in json.loads(read_text(database, "compilation database", "Generate it again.")):
            folder = database.parent / entry["directory"]
            if (folder / entry["file"]).resolve() == (root / capture.unit).resolve():
                words = entry.get("arguments") or shlex.split(entry["command"])
                yield from filter(None, [_command(folder, words, root, capture, str(database))])
    except (FormatError, ValueError, TypeError, KeyError) as error:
        warn(f"{database} is not used, since it is no compilation database ({error!r})")


def _command(folder: Path, words: Sequence[str], root: Path, capture: Capture, origin: str) -> Command | None:
    """Launchers are dropped. nvcc is always the capture's."""
    names = [os.path.basename(word) for word in words]
    position = next((index for index, name in enumerate(names) if _COMPILERS[capture.compiler].fullmatch(name)), None)
    if position is None:
        return None
    rest, unit = without(words[position + 1 :], _DROPPED_FLAGS, _DROPPED_OPTIONS), (root / capture.unit).resolve()
    if not (source := next((word for word in rest if os.path.realpath(folder / word) == str(unit)), None)):
        return None
    flags = [
        word
        for before, word in zip(("", *rest), rest, strict=False)
        if word != source and (before in _INCLUDING or not _INPUT.fullmatch(word))
    ]
    if names[position] == "nvcc_wrapper":
        # What Kokkos's script does with the flags that CMake gives it.
        flags += ["-forward-unknown-to-host-compiler", "-x", "cu"]
    if capture.compiler == "nvcc":
        return Command(folder, _nvcc(capture), tuple(flags), source, origin)
    is_itself = os.sep in words[position] and os.path.basename(os.path.realpath(words[position])).startswith("clang-")
    compiler = words[position] if is_itself else _clang(names[position].removeprefix("passsearch-"))
    return Command(folder, compiler, (*flags, "-Qunused-arguments"), source, origin)


def _nvcc(capture: Capture) -> str:
    beside = Path(capture.ptxas).with_name("nvcc") if capture.ptxas else None
    return str(beside if beside and os.access(beside, os.X_OK) else find_nvcc())


def _clang(*preferred: str) -> str:
    names = (*preferred, f"clang++-{LLVM_MAJOR}", "clang++")
    return next((program for name in names for program in programs_named(name)), names[0])


def _nvcc_flags(capture: Capture) -> tuple[str, ...]:
    arithmetic = capture.arithmetic
    switches = {
        "-ftz": arithmetic.flush_denormals,
        "-prec-div": arithmetic.precise_division,
        "-prec-sqrt": arithmetic.precise_square_root,
        "-fmad": arithmetic.fused_multiply_add,
        "-rdc": capture.relocatable,
    }
    flags = ["--use_fast_math"] * arithmetic.fast_math + [f"{name}={str(on).lower()}" for name, on in switches.items()]
    lambdas = ["--extended-lambda"] * any("{lambda(" in kernel.name for kernel in capture.kernels)
    return f"-arch={capture.arch}", *flags, *lambdas, "-x", "cu"


def _clang_flags(capture: Capture) -> tuple[str, ...]:
    arithmetic, toolkit = capture.arithmetic, find_ptxas(capture.ptxas).parent.parent
    switches = {
        "-ffast-math": arithmetic.fast_math,
        "-fgpu-flush-denormals-to-zero": arithmetic.flush_denormals,
        "-ffp-contract=off": not arithmetic.fused_multiply_add,
    }
    flags = (flag for flag, is_on in switches.items() if is_on)
    return f"--cuda-gpu-arch={capture.arch}", f"--cuda-path={toolkit}", *flags, "-x", "cuda"
