"""Facts about a functor that travels through `__constant__` memory, as Kokkos's large ones do."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from passsearch.analysis.arguments import AS_ARGUMENT
from passsearch.analysis.functors import expose_functor
from passsearch.errors import DeclinedError
from passsearch.formats.recipe import Route
from passsearch.guard.functor import MAX_PARAMETERS, SeesFunctor
from passsearch.llvm.builder import Builder
from passsearch.llvm.module import Module
from passsearch.llvm.types import GLOBAL_SPACE, Type
from passsearch.llvm.values import Op, Value, metadata
from passsearch.nvidia.names import stable_name
from passsearch.transforms.choices import Choice, Generality, Opening, Situation
from passsearch.transforms.facts.sizes import Range, Scalar
from passsearch.transforms.transform import ParticularTransform, Rewriting, Steps

# A recipe has room for 64 steps.
_MAX_INTEGERS = 48


class Functor(ParticularTransform):
    NAME = "functor"
    SUMMARY = "Takes a struct in __constant__ memory for one more argument, so that facts reach its members."

    def inspect(self, work: Rewriting) -> None:
        """So that extents are proved on the code as it was written. The variant must compare what they rest on."""
        if functor := expose_functor(work.module, work.kernel):
            work.findings[self.NAME] = functor.variable.name, functor.places(work.module)

    def rewrite(self, work: Rewriting) -> None:
        parameter, functor = len(work.kernel.parameters), expose_functor(work.module, work.kernel)
        variable, written = work.findings.get(self.NAME, (functor and functor.variable.name, set()))
        if parameter > MAX_PARAMETERS or not functor or functor.variable.name != variable:
            raise DeclinedError("it reads no pointer from a fixed place in __constant__ memory")
        members = sorted(written | functor.places(work.module))
        fields = {"variable": stable_name(variable), "parameter": parameter, "members": members}
        work.conditions.append(SeesFunctor.model_validate(fields))
        for load in functor.members:
            if load.type == Type.pointer():
                _load_as_global(work.module, load)

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        """No favourite, since it rules out every step that changes the launch."""
        integers = situation.summary.functor_integers
        if integers is None or not all(launch.functor for launch in situation.launches):
            return []
        summary = replace(situation.summary, integers=integers[:_MAX_INTEGERS])
        (sizes,) = Scalar.choices(replace(situation, summary=summary))

        def own(steps: Steps) -> Steps:
            return cls(), *(_OF_MEMBERS[type(step)](**dict(step)) for step in steps if type(step) in _OF_MEMBERS)

        openings = [Opening(own(sizes.favourites[generality]), generality) for generality in Generality]
        return [Choice(cls.NAME, [(), *dict.fromkeys(map(own, sizes.values))], openings=openings)]

    @classmethod
    def brief(cls, steps: Sequence[Self]) -> str:
        return "functor"

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        return [cls.SUMMARY]


def _load_as_global(module: Module, load: Value) -> None:
    """Only the host writes the variable, so its pointers are to global memory, as those among arguments are."""
    builder = Builder(module, load)
    pointer = builder.load(Type.pointer(GLOBAL_SPACE), load.operand(0), load.alignment)
    pointer.set_metadata(AS_ARGUMENT, metadata([]))
    load.erase(builder.cast(Op.ADDRSPACECAST, pointer, load.type))


class _OfMember(ParticularTransform):
    PART = TOPIC = Functor.NAME

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        return []


class FunctorScalar(_OfMember, Scalar):
    NAME = "functor-scalar"
    SUMMARY = "Takes an integer in a functor to have one value."
    ROUTES = ("llvm",)


class FunctorRange(_OfMember, Range):
    NAME = "functor-range"
    SUMMARY = "Takes an integer in a functor to lie in a range, and to be a multiple of a power of two."
    ROUTES = ("llvm",)


_OF_MEMBERS: dict[type, type[_OfMember]] = {Scalar: FunctorScalar, Range: FunctorRange}
