"""Steps that stand for a project's promises. They change no code, and let a guard admit what it cannot check."""

from collections.abc import Sequence
from typing import Self

from passsearch.formats.recipe import Route
from passsearch.transforms.choices import Choice, Situation
from passsearch.transforms.transform import GivenTransform, Stage


class _Promise(GivenTransform):
    IS_PROMISE = True

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        return [cls.SUMMARY]


class Restrict(_Promise):
    NAME = "restrict"
    SUMMARY = "Rests on the project's promise that this kernel's pointers never overlap."
    STAGE = Stage.FACTS

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        is_kept = situation.promises.restrict and not any(map(situation.summary.is_in_place, situation.launches))
        return [Choice(cls.NAME, [(cls(),)])] if is_kept else []


class UneditedGraphs(_Promise):
    NAME = "unedited-graphs"
    SUMMARY = "Also runs in graphs, on the project's promise that it never reads or edits their kernel nodes."
    STAGE = Stage.PTX
    ROUTES = ("llvm", "vendor", "source")
    SERVES_GRAPHS = True

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        return [Choice(cls.NAME, [(cls(),)])] if situation.promises.unedited_graphs else []
