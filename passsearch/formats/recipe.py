"""How to compile one kernel."""

import json
import math
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from passsearch.formats.blobs import digest
from passsearch.formats.document import Dim3, Model
from passsearch.formats.guard import MAX_BLOCK_DEPTH, MAX_BLOCK_THREADS, FixedInteger, FixedLaunch, IntegerRange
from passsearch.formats.named import Named, Spelling, folded, unfolded
from passsearch.formats.options.mlir_passes import split_mlir_pipeline
from passsearch.formats.options.passes import check_options, split_pipeline
from passsearch.formats.options.shared_layout import SharedLayout
from passsearch.formats.project.parameters import Name, Value

DEFAULT_PASSES = "default<O3>"
TOP_LEVEL = 3
MAX_COARSENING = 16

Pipeline = Annotated[str, AfterValidator(lambda pipeline: ",".join(split_pipeline(pipeline)))]

Route = Literal["llvm", "vendor", "source"]
Fusion = Literal["optimized", "unrolled", "source", "source-right", "sunk", "single-use", "free", "reassociate"]
# Ways to arrive at the multiply-adds that the baseline fuses. The others need a tolerance.
EXACT_FUSIONS: tuple[Fusion, ...] = ("optimized", "unrolled", "source", "source-right", "sunk", "single-use")
DEFAULT_FUSION: Fusion = "optimized"
INEXACT_FUSIONS: tuple[Fusion, ...] = ("free", "reassociate")


# In the order of a recipe's steps.
_STEPS = (
    Spelling("passes", "passes", "value", "pipeline"),
    Spelling("parameters", "macro", "pairs"),
    Spelling("launch", "launch", "record"),
    Spelling("mlir", "mlir", "value", "pipeline"),
    Spelling("layouts", "layout", "records"),
    Spelling("no_alias", "no-alias", "flag"),
    Spelling("aligned", "aligned", "flag"),
    Spelling("scalars", "scalar", "records"),
    Spelling("ranges", "range", "records"),
    Spelling("grid", "grid", "shape"),
    Spelling("block", "block", "shape"),
    Spelling("reshape", "reshape", "shape"),
    Spelling("coarsen", "coarsen", "shape"),
    Spelling("fusion", "fusion", "value", "mode"),
    Spelling("options", "llvm-option", "pairs"),
    Spelling("codegen_level", "codegen", "value", "level"),
    Spelling("min_blocks", "bounds", "value", "min_blocks"),
    Spelling("max_registers", "bounds", "value", "max_registers"),
)


class Recipe(Model):
    """A route and its steps. Code works with `all_steps`, and builds one with `of`."""

    route: Route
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
    steps: tuple[Named, ...] = Field(default=(), max_length=64, description="Those that have no field above, in order.")

    @classmethod
    def of(cls, route: Route, steps: Iterable[Named]) -> Self:
        return cls(route=route, steps=tuple(steps))

    @model_validator(mode="before")
    @classmethod
    def _steps_in_their_fields(cls, given: Any) -> Any:
        """So that a recipe has one spelling, and one key."""
        if not (isinstance(given, dict) and isinstance(steps := given.get("steps"), list | tuple) and steps):
            return given
        fields, others = folded(map(Named.model_validate, steps), _STEPS)
        repeated = [step.name for step in others if any(step.name == spelling.name for spelling in _STEPS)]
        repeated += [name for name in fields if given.get(name) and given[name] != cls.model_fields[name].default]
        if repeated:
            raise ValueError(f"the step {repeated[0]} is given twice, or with options that it does not have")
        return {**given, **fields, "steps": others}

    @property
    def all_steps(self) -> list[Named]:
        return [*unfolded(self, _STEPS), *self.steps]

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
        facts = (self.no_alias, self.aligned, self.scalars, self.ranges, self.grid, self.coarsen)
        needs_ir = any(facts) or self.passes or self.options or self.codegen_level != TOP_LEVEL
        if self.route == "vendor" and (needs_ir or self.fusion != DEFAULT_FUSION):
            raise ValueError("the vendor route takes only a block, a new shape for it and launch bounds")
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
