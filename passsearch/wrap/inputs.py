"""The files that a unit was compiled from, so that an edit shows with no new build."""

import json
import os
import re
from pathlib import Path

from passsearch.formats.blobs import digest
from passsearch.nvidia.plan.model import DeviceCode, Unit

# Flag 1 enters a file, and flag 3 marks a system header.
_ENTERED = re.compile(rb'\n# 1 "((?:[^"\\\n]|\\.)+)" 1( 3)?')
_PREREQUISITE = re.compile(r"(?:\\ |\S)+")


def listed_inputs(unit: Unit, device: DeviceCode, root: Path) -> bytes:
    """Of the files outside the project, the system's and the toolkit's are left out."""
    toolkit = Path(device.assemble.argv[0]).resolve().parents[1] if device.assemble else None
    files = {unit.source.resolve()}
    for name, is_system in _headers(device):
        file = Path(name).resolve()
        if file.is_file() and toolkit not in file.parents and (root in file.parents or not is_system):
            files.add(file)
    return json.dumps({os.path.relpath(file, root): digest(file.read_bytes()) for file in sorted(files)}).encode()


def _headers(device: DeviceCode) -> set[tuple[str, bool]]:
    """Each with whether it is a system header."""
    if device.preprocess and (text := Path(device.preprocess.value("-o") or "")).is_file():
        found = set(_ENTERED.findall(text.read_bytes()))
        return {(os.fsdecode(re.sub(rb"\\(.)", rb"\1", name)), bool(system)) for name, system in found}
    if (rule := Path(device.emit_bitcode.value("-dependency-file") or "")).is_file():
        # The rule does not say which are the system's.
        words = _PREREQUISITE.findall(rule.read_text(errors="surrogateescape"))
        return {(re.sub(r"\\([ #])", r"\1", word).replace("$$", "$"), True) for word in words}
    return set()
