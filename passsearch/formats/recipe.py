"""How to compile one kernel."""

import json
import math
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from passsearch.formats.blobs import digest
from passsearch.formats.document import Dim3, Model
from passsearch.formats.guard import MAX_BLOCK_DEPTH as MAX_BLOCK_DEPTH
from passsearch.formats.guard import MAX_BLOCK_THREADS as MAX_BLOCK_THREADS
from passsearch.formats.guard import FixedInteger, FixedLaunch, IntegerRange
from passsearch.formats.mlir_passes import split_mlir_pipeline
from passsearch.formats.parameters import Name, Value
from passsearch.formats.passes import check_options, split_pipeline
from passsearch.formats.shared_layout import SharedLayout

DEFAULT_PASSES = "default<O3>"
TOP_LEVEL = 3
MAX_COARSENING = 16

Pipeline = Annotated[str, AfterValidator(lambda pipeline: ",".join(split_pipeline(pipeline)))]

Fusion = Literal["optimized", "unrolled", "source", "source-right", "sunk", "single-use", "free", "reassociate"]
# Ways to arrive at the multiply-adds that the baseline fuses. The others need a tolerance.
EXACT_FUSIONS: tuple[Fusion, ...] = ("optimized", "unrolled", "source", "source-right", "sunk", "single-use")
DEFAULT_FUSION: Fusion = "optimized"
INEXACT_FUSIONS: tuple[Fusion, ...] = ("free", "reassociate")


class Recipe(Model):
    route: Literal["llvm", "vendor", "source"]
    no_alias: bool = False
    aligned: bool = False
    scalars: tuple[FixedInteger, ...] = ()
    ranges: tuple[IntegerRange, ...] = ()
    grid: Dim3 | None = None
    block: Dim3 | None = None
    reshape: Dim3 | None = None
    coarsen: Dim3 | None = None
    fusion: Fusion = DEFAULT_FUSION
    passes: Pipeline = ""
    options: dict[str, int] = Field(default_factory=dict)
    codegen_level: Annotated[int, Field(ge=1, le=TOP_LEVEL)] = TOP_LEVEL
    min_blocks: Annotated[int, Field(ge=1, le=32)] | None = None
    max_registers: Annotated[int, Field(ge=16, le=255)] | None = None
    parameters: dict[Name, Value] = Field(default_factory=dict)
    launch: FixedLaunch | None = None
    layouts: tuple[SharedLayout, ...] = ()
    mlir: str = ""

    @field_validator("mlir")
    @classmethod
    def _allowed_mlir_passes(cls, pipeline: str) -> str:
        return ",".join(map(str, split_mlir_pipeline(pipeline)))

    @field_validator("options")
    @classmethod
    def _allowed_options(cls, options: dict[str, int]) -> dict[str, int]:
        check_options(options)
        return dict(sorted(options.items()))

    @field_validator("block", "reshape")
    @classmethod
    def _launchable(cls, block: Dim3 | None) -> Dim3 | None:
        if block and (math.prod(block) > MAX_BLOCK_THREADS or block[2] > MAX_BLOCK_DEPTH):
            raise ValueError(f"a block has at most {MAX_BLOCK_THREADS} threads, and {MAX_BLOCK_DEPTH} along z")
        return block

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        facts = (self.no_alias, self.aligned, self.scalars, self.ranges, self.grid, self.reshape, self.coarsen)
        needs_ir = any(facts) or self.passes or self.options or self.codegen_level != TOP_LEVEL
        if self.route == "vendor" and (needs_ir or self.fusion != DEFAULT_FUSION):
            raise ValueError("the vendor route takes only a block and launch bounds")
        if (self.min_blocks or self.max_registers or self.reshape or self.grid or self.coarsen) and not self.block:
            raise ValueError("launch bounds and facts about geometry need the block that launches have")
        if self.coarsen and not 1 < math.prod(self.coarsen) <= MAX_COARSENING:
            raise ValueError(f"coarsening joins 2 to {MAX_COARSENING} blocks")
        if (self.layouts or self.mlir) and self.route != "llvm":
            raise ValueError("shared layouts and MLIR passes need the llvm route")
        if len({layout.array for layout in self.layouts}) < len(self.layouts):
            raise ValueError("a shared array has two layouts")
        if self.min_blocks and self.max_registers:
            raise ValueError("min_blocks and max_registers exclude each other")
        return self

    @model_validator(mode="after")
    def _coherent_parameters(self) -> Self:
        if self.route != "source":
            if self.parameters or self.launch:
                raise ValueError("parameters and their launch need the source route")
            return self
        if not (self.parameters and self.launch and self.grid):
            raise ValueError("the source route needs parameters, their launch, and the grid that launches have")
        facts = (self.no_alias, self.aligned, self.ranges, self.reshape, self.coarsen, self.passes, self.options)
        if any(facts) or self.codegen_level != TOP_LEVEL or self.fusion != DEFAULT_FUSION:
            raise ValueError("the source route takes only parameters, the launch that they are for and launch bounds")
        return self

    @property
    def key(self) -> str:
        return digest(json.dumps(self.model_dump(mode="json", exclude_defaults=True), sort_keys=True), 12)

    @property
    def is_inexact(self) -> bool:
        return self.fusion in INEXACT_FUSIONS

    @property
    def launched_block(self) -> Dim3 | None:
        return self.launch.block if self.launch else self.reshape or self.block

    def summary(self) -> str:
        parts = [
            {"llvm": self.passes, "vendor": "vendor PTX"}.get(self.route, ""),
            *(f"{name}={value}" for name, value in self.parameters.items()),
            f"MLIR {self.mlir}" if self.mlir else "",
            *(layout.summary() for layout in self.layouts),
            "no-alias" if self.no_alias else "",
            "aligned" if self.aligned else "",
            f"fixed scalars: {len(self.scalars)}" if self.scalars else "",
            f"integer ranges: {len(self.ranges)}" if self.ranges else "",
            "grid " + "x".join(map(str, self.grid)) if self.grid else "",
            "block " + "x".join(map(str, self.block)) if self.block else "",
            "reshaped to " + "x".join(map(str, self.reshape)) if self.reshape else "",
            "coarsened by " + "x".join(map(str, self.coarsen)) if self.coarsen else "",
            f"fusion {self.fusion}" if self.fusion != DEFAULT_FUSION else "",
            *(f"{name}={value}" for name, value in self.options.items()),
            f"code generation level {self.codegen_level}" if self.codegen_level != TOP_LEVEL else "",
            f"min-blocks {self.min_blocks}" if self.min_blocks else "",
            f"max-registers {self.max_registers}" if self.max_registers else "",
        ]
        return ", ".join(filter(None, parts))
