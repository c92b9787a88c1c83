"""The nvcc command lines that may have compiled a unit. The unit's own PTX decides among them."""

import json
import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from passsearch.errors import FormatError, UsageError, warn
from passsearch.formats.capture import Capture
from passsearch.formats.document import read_text
from passsearch.nvidia.plan.model import without
from passsearch.toolchain import find_nvcc

_NAMES = ("nvcc", "passsearch-nvcc")
_DATABASE = "compile_commands.json"


@dataclass(frozen=True)
class Command:
    folder: Path
    compiler: str
    arguments: tuple[str, ...]
    origin: str


def candidate_commands(root: Path, capture: Capture, given: Sequence[str]) -> Iterator[Command]:
    if given:
        if not (command := _command(Path.cwd(), given, capture, "the command that you gave")):
            raise UsageError(f"{shlex.join(given)} is not an nvcc command line. To choose a kernel, use --kernel RE.")
        yield command
        return
    source = (root / capture.unit).resolve()
    above = (folder for folder in (root / capture.output).resolve().parents if not root.is_relative_to(folder))
    for database in dict.fromkeys(folder / _DATABASE for folder in (*above, root, root / "build")):
        if database.is_file():
            yield from _listed(database, source, capture)
    yield Command(root, _nvcc(capture), (*_flags(capture), "-x", "cu", "-c", str(source)), "the capture's flags alone")


def _listed(database: Path, source: Path, capture: Capture) -> Iterator[Command]:
    try:
        for entry in json.loads(read_text(database, "compilation database", "Generate it again.")):
            folder = database.parent / entry["directory"]
            if (folder / entry["file"]).resolve() == source:
                words = entry.get("arguments") or shlex.split(entry["command"])
                yield from filter(None, [_command(folder, words, capture, str(database))])
    except (FormatError, ValueError, TypeError, KeyError) as error:
        warn(f"{database} is not used, since it is no compilation database ({error!r})")


def _command(folder: Path, words: Sequence[str], capture: Capture, origin: str) -> Command | None:
    """Launchers are dropped, and the compiler is always the capture's."""
    position = next((index for index, word in enumerate(words) if os.path.basename(word) in _NAMES), None)
    if position is None:
        return None
    keeping = ("--keep", "-keep", "--save-temps", "-save-temps")
    arguments = without(words[position + 1 :], keeping, ("--keep-dir", "-keep-dir"))
    return Command(folder, _nvcc(capture), tuple(arguments), origin)


def _nvcc(capture: Capture) -> str:
    beside = Path(capture.ptxas).with_name("nvcc") if capture.ptxas else None
    return str(beside if beside and os.access(beside, os.X_OK) else find_nvcc())


def _flags(capture: Capture) -> list[str]:
    arithmetic = capture.arithmetic
    switches = {
        "-ftz": arithmetic.flush_denormals,
        "-prec-div": arithmetic.precise_division,
        "-prec-sqrt": arithmetic.precise_square_root,
        "-fmad": arithmetic.fused_multiply_add,
        "-rdc": capture.relocatable,
    }
    fast = ["--use_fast_math"] if arithmetic.fast_math else []
    return ["-O3", f"-arch={capture.arch}", *fast, *(f"{name}={str(on).lower()}" for name, on in switches.items())]
