"""Gives `extern __shared__` memory a fixed size, so that it can take a layout or be copied for joined blocks."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Self

from pydantic import Field

from passsearch.errors import DeclinedError
from passsearch.formats.guard import MAX_SHARED_BYTES
from passsearch.formats.options.shared_layout import WIDEST_ACCESS
from passsearch.formats.recipe import Route
from passsearch.formats.recording import Launch
from passsearch.guard.launch_maps import LaunchMap, WithoutShared
from passsearch.llvm.module import KernelIr, Module
from passsearch.llvm.types import TypeKind
from passsearch.transforms.choices import Choice, Generality, Situation
from passsearch.transforms.transform import ParticularTransform, Rewriting, Stage, Steps


class StaticShared(ParticularTransform):
    NAME = "static-shared"
    SUMMARY = "Takes launches to have so many bytes of dynamic shared memory, and makes it a static array."
    STAGE = Stage.FACTS
    GENERALITY = Generality.MANY_SIZES
    PART = "shared layout"
    TOPIC = "layout"
    size: Annotated[int, Field(ge=1, le=MAX_SHARED_BYTES)]

    def rewrite(self, work: Rewriting) -> None:
        make_static(work.module, self.size)

    def launch_maps(self) -> Sequence[LaunchMap]:
        return [WithoutShared(size=self.size)]

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        """It is tried with a layout, or a jam."""
        return []

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        return [f"Makes its {steps[0].size} bytes of dynamic shared memory a static array."]


def as_static(ir: KernelIr, launch: Launch) -> tuple[KernelIr, Steps]:
    """With the step that makes it so; or as it is, with none."""
    with contextlib.suppress(DeclinedError):
        if launch.shared_bytes:
            make_static(module := ir.open()[0], launch.shared_bytes)
            return replace(ir, bitcode=module.bitcode()), (StaticShared(size=launch.shared_bytes),)
    return ir, ()


def make_static(module: Module, size: int) -> None:
    """All such declarations name the same bytes. The array is named and typed after the first."""
    declared = module.dynamic_shared_variables
    if not declared:
        raise DeclinedError("it has no dynamic shared memory")
    if any("smem_size" in (value.assembly or value.called_name) for value in module.instructions):
        raise DeclinedError("it asks for the size of its shared memory")
    if module.shared_bytes + size > MAX_SHARED_BYTES:
        raise DeclinedError(f"static shared memory has at most {MAX_SHARED_BYTES} bytes")
    name, element = declared[0].name, declared[0].value_type
    element = element.element if element.kind == TypeKind.ARRAY else element
    storage = element.array_of(-(-size // module.size_of(element)))
    array = module.add_shared("", storage, max(WIDEST_ACCESS, *(variable.alignment for variable in declared)))
    for variable in declared:
        variable.delete(array)
    array.rename(name)
