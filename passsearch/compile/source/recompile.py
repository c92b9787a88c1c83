"""Compiles a unit's saved device source again, with other values for its parameters."""

import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from passsearch.errors import CompileError, DeclinedError, PassSearchError
from passsearch.formats.project.parameters import UnitParameters
from passsearch.nvidia.plan.nvcc import SIDE_OUTPUTS
from passsearch.nvidia.ptx import PtxModule
from passsearch.processes import run_tool
from passsearch.toolchain import find_toolkit

_MARK = "__passsearch_parameter"
_PLACEHOLDER = re.compile(_MARK.encode() + rb"\s*\(\s*(\d+)\s*\)")


def placeholder(index: int) -> str:
    """Shaped as a call, so that `#if` fails on it. It would silently take a plain name for 0."""
    return f"{_MARK}({index})"


def placeholders_in(text: bytes) -> set[int]:
    return set(map(int, _PLACEHOLDER.findall(text)))


def recompile(parameters: UnitParameters, text: bytes, values: Mapping[str, int], seconds: float) -> PtxModule:
    """Needs only cicc: no host compiler, headers or sources."""
    numbers = [b"%d" % values[macro] for macro in sorted(values)]
    with tempfile.TemporaryDirectory(prefix="passsearch-") as scratch:
        source, module_id, ptx = (Path(scratch, name) for name in ("unit.ii", "unit.module_id", "unit.ptx"))
        source.write_bytes(_PLACEHOLDER.sub(lambda found: numbers[int(found[1])], text))
        module_id.write_text(parameters.module_id)
        side_outputs = [word for option in SIDE_OUTPUTS for word in (option, f"{source}{option}")]
        flags = [*parameters.cicc_flags, *side_outputs, "--module_id_file_name", str(module_id)]
        try:
            run_tool([_find_cicc(parameters.cicc), *flags, source, "-o", ptx], seconds)
            return PtxModule(ptx.read_text(errors="surrogateescape"))
        except OSError as error:
            raise CompileError("cicc wrote no PTX") from error


def _find_cicc(preferred: str) -> Path:
    """The build's own where this host has it, else this host's."""
    if os.access(preferred, os.X_OK):
        return Path(preferred)
    try:
        return find_toolkit() / "nvvm" / "bin" / "cicc"
    except PassSearchError as error:
        raise DeclinedError("this host has no nvcc, whose cicc compiles parameters") from error
