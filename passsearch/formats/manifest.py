"""The file that users commit: for each kernel, the variants that release builds add."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from passsearch.formats.capture import Identity
from passsearch.formats.document import Count, Digest, Document, Model
from passsearch.formats.guard import Guard
from passsearch.formats.project.tolerance import Tolerance
from passsearch.formats.recipe import Recipe

MAX_VARIANTS = 32

Positive = Annotated[float, Field(gt=0)]


class Toolchain(Model):
    compiler: Literal["nvcc", "clang"]
    ptxas: str
    ptxas_flags: tuple[str, ...] = ()
    llvm: str | None = None


class Evidence(Model):
    kind: Literal["measured", "pinned", "predicted"]
    gpu: str | None = None
    baseline_us: Positive | None = None
    variant_us: Positive | None = None
    speedup: Positive | None = None
    interval: tuple[Positive, Positive] | None = Field(default=None, description="95% interval of the speed-up.")
    recordings: Count = 0
    perturbed_inputs: Count = 0
    rtol: Positive | None = Field(default=None, description="The relative tolerance, where one was needed.")
    atol: Positive | None = Field(default=None, description="The absolute one. With neither, it was bit-exact.")

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance(self.rtol or 0.0, self.atol or 0.0)

    def within(self, tolerance: Tolerance) -> Self:
        return self.replace(rtol=tolerance.rtol or None, atol=tolerance.atol or None)


class Variant(Model):
    recipe: Recipe
    guard: Guard
    ptx_hash: Digest
    toolchain: Toolchain
    evidence: Evidence

    @model_validator(mode="after")
    def _inexact_needs_tolerance(self) -> Self:
        if self.recipe.is_inexact and not self.evidence.tolerance:
            raise ValueError(f"fusion {self.recipe.fusion!r} changes results, but the evidence has no rtol")
        return self


class Entry(Model):
    kernel: Identity
    configuration: str = Field(default="", description="A hash of the build's macros and arithmetic flags.")
    variants: tuple[Variant, ...] = Field(min_length=1, max_length=MAX_VARIANTS)

    @model_validator(mode="after")
    def _distinct_recipes(self) -> Self:
        if len({variant.recipe.key for variant in self.variants}) < len(self.variants):
            raise ValueError("two variants have the same recipe")
        return self


class Manifest(Document):
    KIND = "manifest"
    REMEDY = "Restore it from version control, or write it with `passsearch tune` or `passsearch pin`."

    root: str = Field(default=".", description="The project root, relative to the manifest's folder.")
    entries: tuple[Entry, ...] = ()

    @model_validator(mode="after")
    def _distinct_kernels(self) -> Self:
        seen = set()
        for entry in self.entries:
            if entry.kernel.key in seen:
                raise ValueError(f"the kernel {entry.kernel.name} has two entries")
            seen.add(entry.kernel.key)
        return self

    @classmethod
    def load_or_empty(cls, path: Path) -> Self:
        return cls.load(path) if path.exists() else cls()

    def fields(self) -> dict[str, Any]:
        return {"entries": [], **super().fields()} if not self.entries else super().fields()

    def entry_for(self, kernel: Identity) -> Entry | None:
        return next((entry for entry in self.entries if entry.kernel == kernel), None)

    def with_entries(self, entries: Iterable[Entry]) -> Self:
        """These entries in place of any for the same kernels, in a stable order."""
        by_kernel = {entry.kernel: entry for entry in (*self.entries, *entries)}
        order = sorted(by_kernel, key=lambda kernel: (kernel.unit, kernel.name, kernel.arch, kernel.hash))
        return self.replace(entries=[by_kernel[kernel] for kernel in order])


def manifest_schema() -> dict[str, Any]:
    schema = Manifest.model_json_schema()
    schema["properties"]["version"] = {"const": Manifest.VERSION}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "required": ["version"]}
