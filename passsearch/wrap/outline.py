"""A first look at a manifest. Most files of a release have no entry, and do not pay for a whole reading."""

import json
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

_MAX_BYTES = 32 << 20
_IDENTIFIER = re.compile(r"(?:void )?(?:\w+::)*(\w+)")


class Outline(NamedTuple):
    # Without their folders.
    files: frozenset[str]
    kernels: frozenset[str]

    @property
    def templates(self) -> frozenset[str]:
        """The kernels that may be templates, whose entries apply in every unit that has them."""
        return frozenset(name for name in self.kernels if name.startswith("void "))

    def may_be_launched_by(self, path: str) -> bool:
        """A glance at an object's bytes, for a tuned kernel's name or an extended launch."""
        if not (self.kernels and os.path.isfile(path)):
            return False
        with open(path, "rb") as file:
            code = file.read()
        names = {found[1].encode() for name in self.kernels if (found := _IDENTIFIER.match(name))}
        return any(name in code for name in (b"cudaLaunchKernelExC", *names))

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
