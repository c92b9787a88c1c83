"""A kernel's compile-time parameters as its project declares them, and what a capture saves to compile them."""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from passsearch.errors import DeclinedError
from passsearch.formats.document import Digest, Model, describe
from passsearch.formats.guard import SMALL_LIMIT, FixedLaunch, Index
from passsearch.formats.project.expression import parsed
from passsearch.formats.project.tables import Pattern, Table

MAX_COMBINATIONS = 200_000
_MAX_THREAD_REGISTERS = 255
_BLOCK_REGISTERS = 65_536


def _valid_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w{0,63}", name, re.ASCII):
        raise ValueError(f"{name!r} is not a C identifier")
    return name


def _valid_expression(text: str) -> str:
    parsed(text)
    return text


Name = Annotated[str, AfterValidator(_valid_name)]
# Not negative, since `a-TILE` must not become `a--1`.
Value = Annotated[int, Field(ge=0, le=SMALL_LIMIT)]
Formula = Annotated[
    str, BeforeValidator(lambda given: str(given) if type(given) is int else given), AfterValidator(_valid_expression)
]
Extents = Annotated[list[Formula], Field(min_length=1, max_length=3)]


class Declaration(Table):
    """One [[parameters]] table."""

    # A capture stores it by its fields' names.
    model_config = ConfigDict(populate_by_name=True)

    kernel: Pattern
    values: Annotated[dict[Name, Annotated[list[Value], Field(min_length=1)]], Field(min_length=1)]
    arguments: dict[Name, Index] = Field(default_factory=dict)
    constraints: list[Formula] = Field(default_factory=list)
    block: Extents
    grid: Extents
    shared_bytes: Formula | None = None
    registers: Formula | None = None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if both := self.values.keys() & self.arguments.keys():
            raise ValueError(f"{min(both)} is in both values and arguments")
        if len(set(self.arguments.values())) < len(self.arguments):
            raise ValueError("arguments gives one position two names")
        if (count := math.prod(map(len, self.values.values()))) > MAX_COMBINATIONS:
            raise ValueError(f"values has {count} combinations, and the limit is {MAX_COMBINATIONS}")
        formulas = {"constraints": self.constraints, "block": self.block, "grid": self.grid}
        formulas |= {"shared-bytes": [self.shared_bytes or "0"], "registers": [self.registers or "0"]}
        for key, texts in formulas.items():
            for text in texts:
                if unknown := parsed(text).names - self.values.keys() - self.arguments.keys():
                    raise ValueError(f"{key}: {text!r} uses {min(unknown)}, which is not in values or arguments")
        return self

    def __hash__(self) -> int:
        return hash(self.kernel)

    @property
    def macros(self) -> tuple[str, ...]:
        return tuple(sorted(self.values))

    def launch(self, values: Mapping[str, int], arguments: Mapping[str, int]) -> FixedLaunch:
        """Raises DeclinedError for values that are not declared, break a constraint or do not fit a GPU."""
        if values.keys() != self.values.keys():
            raise DeclinedError(f"the declared parameters are {', '.join(self.macros)}")
        for name, value in values.items():
            if value not in self.values[name]:
                raise DeclinedError(f"{value} is not a declared value of {name}")
        known = {**values, **arguments}

        def evaluate(text: str) -> int:
            try:
                return parsed(text).evaluate(known)
            except ZeroDivisionError:
                raise DeclinedError(f"{text!r} divides by zero") from None

        for constraint in self.constraints:
            if not evaluate(constraint):
                raise DeclinedError(f"the constraint {constraint!r} does not hold")
        grid, block = ((*map(evaluate, extents), 1, 1)[:3] for extents in (self.grid, self.block))
        try:
            fields = {"grid": grid, "block": block, "shared_bytes": evaluate(self.shared_bytes or "0")}
            launch = FixedLaunch.model_validate(fields)
        except ValidationError as error:
            raise DeclinedError(f"the launch does not fit a GPU: {describe(error)}") from error
        available = min(_MAX_THREAD_REGISTERS, _BLOCK_REGISTERS // math.prod(block))
        if (needed := evaluate(self.registers or "0")) > available:
            raise DeclinedError(f"a thread needs {needed} registers, and can have {available}")
        return launch


class SavedSource(Model):
    """A unit's preprocessed device source, with a placeholder for each of these macros; or why there is none."""

    macros: tuple[Name, ...]
    text: Digest | None = None
    declined: str = ""


class UnitParameters(Model):
    declarations: tuple[Declaration, ...] = ()
    sources: tuple[SavedSource, ...] = ()
    cicc: str = ""
    cicc_flags: tuple[str, ...] = ()
    # It enters the names of symbols with internal linkage.
    module_id: str = ""

    @property
    def blobs(self) -> list[str]:
        return [source.text for source in self.sources if source.text]
