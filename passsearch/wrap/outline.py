"""A first look at a manifest. Most files of a release have no entry, and do not pay for a whole reading."""

import json
import os
from collections.abc import Sequence
from typing import NamedTuple

_MAX_BYTES = 32 << 20


class Outline(NamedTuple):
    # Without their folders.
    files: frozenset[str]
    # The kernels that may be templates, whose entries apply in every unit that has them.
    templates: frozenset[str]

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
        templates = (kernel["name"] for kernel in kernels if kernel["name"].startswith("void "))
        return Outline(frozenset(os.path.basename(kernel["unit"]) for kernel in kernels), frozenset(templates))
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
