"""MLIR's passes. They run in MLIR's own process, so compile/mlir applies them."""

from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import AfterValidator

from passsearch.formats.options.mlir_passes import split_mlir_pipeline
from passsearch.formats.recipe import Route
from passsearch.guard.rule import listed
from passsearch.transforms.choices import Situation
from passsearch.transforms.transform import ParticularTransform, Stage


class Mlir(ParticularTransform):
    NAME = "mlir"
    SUMMARY = "Runs MLIR's passes ahead of LLVM's."
    STAGE = Stage.MEMORY
    PART = "MLIR passes"
    pipeline: Annotated[str, AfterValidator(lambda text: ",".join(map(str, split_mlir_pipeline(text))))]

    @classmethod
    def worth_trying(cls, situation: Situation) -> Sequence[Self]:
        return [cls(pipeline=pipeline) for pipeline in situation.mlir_pipelines]

    @property
    def complexity(self) -> int:
        return len(self.pipeline.split(","))

    @classmethod
    def brief(cls, steps: Sequence[Self]) -> str:
        return f"MLIR {steps[0].pipeline}"

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        return [f"Runs MLIR's {listed(steps[0].pipeline.split(','))} first."]
