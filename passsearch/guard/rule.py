"""What conditions and launch maps share: a stored form, C++ and words."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, ClassVar, TypeVar

from pydantic import ValidationError

from passsearch.errors import DeclinedError
from passsearch.formats.document import Dim3, describe
from passsearch.formats.guard import Argument
from passsearch.formats.named import Named, Options
from passsearch.plugins import load_plugins

_Kind = TypeVar("_Kind", bound="Rule")


class Rule(Options):
    """Defining a subclass with a `NAME` makes that name known."""

    KINDS: ClassVar[dict[str, Any]]
    # C++ definitions that `cpp` needs.
    SUPPORT: ClassVar[str] = ""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "NAME" in vars(cls):
            cls.KINDS[cls.NAME] = cls

    def cpp(self) -> str:
        """An expression in `arguments` and `launch`. Only validated numbers may enter it."""
        raise NotImplementedError

    def words(self) -> str:
        """What must hold, as a clause; empty if it always does."""
        raise NotImplementedError

    def reason(self) -> str:
        """Why a launch that it turns down runs the original, for the guard's log and the report alike."""
        return f"it is not so that {self.words()}"


@lru_cache(4096)
def _parsed(kind: type[Rule], stored: Named) -> Any:
    if stored.name not in kind.KINDS:
        load_plugins()
    if stored.name not in kind.KINDS:
        raise DeclinedError(f"its guard needs {stored.name!r}, which this passsearch does not know")
    try:
        return kind.KINDS[stored.name].model_validate(stored.options)
    except ValidationError as error:
        raise DeclinedError(f"its guard's {stored.name!r} is not valid: {describe(error)}") from error


def rules(kind: type[_Kind], stored: Iterable[Named]) -> list[_Kind]:
    return [_parsed(kind, item) for item in stored]


def shape_words(extents: Dim3) -> str:
    return "\N{MULTIPLICATION SIGN}".join(map(str, extents))


def listed(items: Sequence[str], conjunction: str = "and") -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} {conjunction} {items[-1]}"


def argument_words(arguments: Iterable[Argument], conjunction: str = "and") -> str:
    places = [f"{a.parameter + 1}" + (f" (at byte {a.offset})" if a.offset else "") for a in arguments]
    return f"argument{'s' * (len(places) > 1 and conjunction == 'and')} {listed(places, conjunction)}"
