"""A first look at a manifest. Most files of a release have no entry, and do not pay for a whole reading."""

import json
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

_MAX_BYTES = 32 << 20
_RELOCATABLE, _EXTENDED = b"\1\0", "cudaLaunchKernelExC"
_IDENTIFIER = re.compile(r"(?:void )?(?:\w+::)*(\w+)")


class Outline(NamedTuple):
    # Without their folders.
    files: frozenset[str]
    kernels: frozenset[str]

    @property
    def templates(self) -> frozenset[str]:
        """The kernels that may be templates, whose entries apply in every unit that has them."""
        return frozenset(name for name in self.kernels if name.startswith(("void ", "_Z")))

    def is_launched_by(self, path: str) -> bool:
        """Whether an object that has no guard could launch one of these kernels."""
        if not (self.kernels and os.path.isfile(path)):
            return False
        with open(path, "rb") as file:
            code = file.read()
        names = {found[1].encode() for name in self.kernels if (found := _IDENTIFIER.match(name))}
        if code[16:18] != _RELOCATABLE or not any(name in code for name in (_EXTENDED.encode(), *names)):
            return False
        from passsearch.nvidia.elf import global_symbols
        from passsearch.nvidia.names import stable_name

        defined, needed = global_symbols(code)
        launches = [symbol for symbol in needed if symbol.startswith("cudaLaunchKernel")]
        if not launches or any(symbol.startswith("passsearch_units") for symbol in defined):
            return False
        # Extended launches often stand in a template that all units share, and the linker may keep this unit's copy.
        is_extended = any(symbol.startswith(_EXTENDED) for symbol in launches)
        return is_extended or any(stable_name(s).replace("__device_stub__", "") in self.kernels for s in needed)

    def names_any(self, sources: Sequence[str | os.PathLike[str]]) -> bool:
        """The source that stands for an MLIR file does not have the name of its unit."""
        names = {os.path.basename(os.path.realpath(source)) for source in sources}
        return not names.isdisjoint(self.files) or any(name.endswith(".mlir.cu") for name in names)


def read_outline(path: str) -> Outline | None:
    """None for a file that is odd in any way. The whole reading then says what is wrong."""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > _MAX_BYTES:
            return None
        with open(path, encoding="utf-8-sig") as file:
            fields = json.loads(text := file.read())
        if fields.keys() - {"root"} != {"version", "entries"} or repr(fields["version"]) != "1":
            return None
        kernels = [entry["kernel"] for entry in fields["entries"]]
        # Where a key is repeated, JSON keeps only its last value.
        if not isinstance(fields["entries"], list) or text.count('"unit"') != len(kernels):
            return None
        names = frozenset(kernel["name"].strip() for kernel in kernels)
        return Outline(frozenset(os.path.basename(kernel["unit"]) for kernel in kernels), names)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
