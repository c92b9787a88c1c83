"""The allow-list of MLIR passes, and the syntax of their pipeline."""

import re
from typing import NamedTuple

MAX_MLIR_PASSES = 16
MAX_FACTOR = 64

# They take distinct memref arguments not to overlap, so a variant that uses one has a guard for that.
REORDERING = frozenset({"fuse", "hoist-accesses", "scalar-replace", "tile", "unroll-and-jam", "vectorize"})
# They also suit the LLVM dialect, which is all that an imported CUDA kernel has.
GENERIC = frozenset({"canonicalize", "cse", "hoist", "mem2reg", "sccp", "sink", "sroa"})
WITH_FACTOR = frozenset({"tile", "unroll", "unroll-and-jam", "vectorize"})

_ELEMENT = re.compile(r"([a-z0-9-]+)(?:<([0-9]{1,4})>)?")


class MlirPass(NamedTuple):
    name: str
    factor: int = 0

    def __str__(self) -> str:
        return f"{self.name}<{self.factor}>" if self.factor else self.name


def split_mlir_pipeline(pipeline: str) -> list[MlirPass]:
    passes = []
    for text in map(str.strip, pipeline.split(",")) if pipeline.strip() else ():
        element = _ELEMENT.fullmatch(text)
        if not element or element[1] not in REORDERING | GENERIC | WITH_FACTOR:
            raise ValueError(f"the MLIR pass {text[:40]!r} is not on the allow-list in docs/mlir.md")
        name, factor = element[1], int(element[2] or 0)
        if name in WITH_FACTOR and not 2 <= factor <= MAX_FACTOR:
            raise ValueError(f"the MLIR pass {name!r} needs a factor from 2 to {MAX_FACTOR}, as in {name}<4>")
        if name not in WITH_FACTOR and element[2]:
            raise ValueError(f"the MLIR pass {name!r} takes no factor")
        passes.append(MlirPass(name, factor))
    if len(passes) > MAX_MLIR_PASSES:
        raise ValueError(f"the MLIR pipeline has over {MAX_MLIR_PASSES} passes")
    return passes


def reorders_memory(pipeline: str) -> bool:
    return any(step.name in REORDERING for step in split_mlir_pipeline(pipeline))
