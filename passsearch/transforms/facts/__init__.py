"""Transforms that tell LLVM what the guard checks about a launch."""

from passsearch.transforms.facts.aligned import Aligned
from passsearch.transforms.facts.functors import Functor, FunctorRange, FunctorScalar
from passsearch.transforms.facts.large_grids import LargeGrids
from passsearch.transforms.facts.no_alias import NoAlias
from passsearch.transforms.facts.promises import Restrict, UneditedGraphs
from passsearch.transforms.facts.sizes import Block, Grid, Range, Scalar
from passsearch.transforms.facts.switches import Flag, Float, Null

__all__ = [
    "Aligned",
    "Block",
    "Flag",
    "Float",
    "Functor",
    "FunctorRange",
    "FunctorScalar",
    "Grid",
    "LargeGrids",
    "NoAlias",
    "Null",
    "Range",
    "Restrict",
    "Scalar",
    "UneditedGraphs",
]
