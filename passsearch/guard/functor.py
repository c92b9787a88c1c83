"""The condition that the guard has seen a functor on its way to the GPU. functor.hpp is its other half."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from passsearch.formats.guard import MAX_FUNCTOR_BYTES
from passsearch.formats.recording import Launch
from passsearch.guard.conditions import Condition
from passsearch.guard.reasons import Reason

# As in choice.hpp.
MAX_PARAMETERS = 63
_Member = tuple[Annotated[int, Field(ge=0, lt=MAX_FUNCTOR_BYTES)], Literal[1, 2, 4, 8]]


class SeesFunctor(Condition):
    """The other conditions find those bytes as the argument `parameter`, and the variant is given them too."""

    NAME = "functor"
    # Its stable name.
    variable: Annotated[str, Field(min_length=1, max_length=1024)]
    parameter: Annotated[int, Field(ge=0, le=MAX_PARAMETERS)]
    # The offset and size of each that the variant compares with the variable.
    members: Annotated[tuple[_Member, ...], Field(min_length=1, max_length=MAX_FUNCTOR_BYTES)]

    @property
    def size(self) -> int:
        return max(offset + size for offset, size in self.members)

    def admits(self, launch: Launch) -> bool:
        functor = launch.functor
        return bool(functor and functor.variable == self.variable and len(functor.contents) >= 2 * self.size)

    def reason(self) -> str:
        return Reason.FUNCTOR

    def cpp(self) -> str:
        return f"arguments[{self.parameter}]"

    def words(self) -> str:
        return f"the host has copied a functor to {self.variable}, which counts as argument {self.parameter + 1}"


def functor_of(conditions: Iterable[Condition]) -> SeesFunctor | None:
    return next((condition for condition in conditions if isinstance(condition, SeesFunctor)), None)
