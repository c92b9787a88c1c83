"""A skill library: what made kernels faster before, in a form that fits other kernels."""

import json
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from passsearch.formats.blobs import digest
from passsearch.formats.document import Architecture, Count, Dim3, Document, Model
from passsearch.formats.named import Named, Spelling, folded, unfolded
from passsearch.formats.options.passes import check_options
from passsearch.formats.recipe import TOP_LEVEL, Pipeline

MAX_BODY = 2000
MAX_VERIFICATIONS = 8
MAX_WEIGHT = 4.0

Tag = Annotated[str, Field(pattern=r"^[a-z0-9-]{1,40}$")]
Line = Annotated[str, Field(min_length=1, max_length=300)]
Weight = Annotated[float, Field(ge=-MAX_WEIGHT, le=MAX_WEIGHT)]


_SIZES = {"grid": "grid", "scalar": "scalars", "range": "ranges"}
_LESSONS = (
    Spelling("no_alias", "no-alias", "flag"),
    Spelling("aligned", "aligned", "flag"),
    Spelling("reshape", "reshape", "shape"),
    Spelling("coarsen", "coarsen", "shape"),
    Spelling("options", "llvm-option", "pairs"),
    Spelling("codegen_level", "codegen", "value", "level"),
    Spelling("resident_threads", "bounds", "value", "resident_threads"),
    Spelling("max_registers", "bounds", "value", "max_registers"),
    Spelling("passes", "passes", "value", "pipeline"),
)


class Change(Model):
    """Parts of a recipe, with nothing that holds for one kernel only. What is absent stays as it is."""

    vendor: bool = False
    no_alias: bool = False
    aligned: bool = False
    sizes: Literal["ranges", "scalars", "grid"] | None = None
    reshape: Dim3 | None = None
    coarsen: Dim3 | None = None
    passes: Pipeline = ""
    options: dict[str, int] = Field(default_factory=dict)
    codegen_level: Annotated[int, Field(ge=1, le=TOP_LEVEL)] | None = None
    # A count of blocks means little without their size.
    resident_threads: Annotated[int, Field(ge=1, le=32 * 1024)] | None = None
    max_registers: Annotated[int, Field(ge=16, le=255)] | None = None
    steps: tuple[Named, ...] = Field(default=(), max_length=64)

    @classmethod
    def of(cls, lessons: Iterable[Named], vendor: bool = False) -> Self:
        """Of several kinds of sizes, the one that knows most stands for all."""
        fields, others = folded(lessons, _LESSONS)
        sizes = next((kind for name, kind in _SIZES.items() if Named(name=name) in others), None)
        steps = [step for step in others if step.name not in _SIZES]
        return cls.model_validate(fields | {"vendor": vendor, "sizes": sizes, "steps": steps})

    @property
    def lessons(self) -> list[Named]:
        sizes = [Named(name=name) for name, kind in _SIZES.items() if kind == self.sizes]
        return [*unfolded(self, _LESSONS[:2]), *sizes, *unfolded(self, _LESSONS[2:]), *self.steps]

    @field_validator("options")
    @classmethod
    def _allowed_options(cls, options: dict[str, int]) -> dict[str, int]:
        check_options(options)
        return options

    @property
    def parts(self) -> dict[str, object]:
        return self.model_dump(mode="json", exclude_defaults=True)


class Verification(Model):
    """A fresh replay that showed the gain."""

    gpu: Line
    arch: Architecture
    unit: Line
    kernel: Line
    speedup: Annotated[float, Field(gt=1)]


class Skill(Model):
    """A change to a recipe, or advice that a language model wrote."""

    name: Line
    description: Line
    change: Change | None = None
    body: Annotated[str, Field(max_length=MAX_BODY)] = ""
    # For each trait, how many of the kernels that gained had it.
    tags: dict[Tag, Annotated[int, Field(ge=1, le=1 << 20)]] = Field(default_factory=dict)
    verified: tuple[Verification, ...] = Field(min_length=1, max_length=MAX_VERIFICATIONS)
    # The selector's liking for this skill: in general, and for each trait.
    bias: Weight = 0.0
    weights: dict[Tag, Weight] = Field(default_factory=dict)
    wins: Count = 0
    losses_in_a_row: Count = 0
    retired: bool = False

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.change and self.change.parts) == bool(self.body.strip()):
            raise ValueError("a skill has either a change or a body")
        return self

    @property
    def id(self) -> str:
        """Equal for skills that do the same."""
        return digest(json.dumps(self.change.parts if self.change else self.body.lower().split(), sort_keys=True), 8)

    @property
    def scope(self) -> str:
        return "recipe" if self.change else "text"


class Library(Document):
    KIND = "skill library"
    REMEDY = "Mend it, or move it away; `passsearch skills export` writes such files."

    skills: tuple[Skill, ...] = ()
