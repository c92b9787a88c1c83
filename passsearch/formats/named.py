"""Steps, conditions and launch maps as they are stored: a name with options.

Those that format 1 knew are stored as fields of their own, as they always were, since keys and symbols hash them.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import Field, JsonValue

from passsearch.formats.document import Model

AXES = "xyz"
NAME_PATTERN = r"^[a-z][a-z0-9-]{0,39}$"


class Named(Model):
    name: Annotated[str, Field(pattern=NAME_PATTERN)]
    options: dict[str, JsonValue] = Field(default_factory=dict, max_length=64)

    def __hash__(self) -> int:
        return hash((self.name, json.dumps(self.options, sort_keys=True)))

    def __str__(self) -> str:
        """As `pin --step` takes it."""
        options = ",".join(f"{key}={value}" for key, value in _flattened(self.options))
        return f"{self.name}:{options}" if options else self.name


def _flattened(options: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in options.items():
        name = prefix + key.replace("_", "-")
        if isinstance(value, dict):
            yield from _flattened(value, f"{name}.")
        else:
            yield name, "x".join(map(str, value)) if isinstance(value, list) else str(value)


class Options(Model):
    """The typed form of what is stored under `NAME`."""

    NAME: ClassVar[str]

    @property
    def stored(self) -> Named:
        return Named(name=self.NAME, options=self.model_dump(mode="json", exclude_defaults=True))


class Spelling(NamedTuple):
    """How one of format 1's fields holds what is called `name`. A `value` is the option `key`."""

    field: str
    name: str
    form: Literal["flag", "value", "shape", "record", "records", "pairs"]
    key: str = ""

    def read(self, value: Any) -> list[dict[str, Any]]:
        match self.form:
            case "flag":
                return [{}]
            case "value":
                return [{self.key: value}]
            case "shape":
                return [{axis: extent for axis, extent in zip(AXES, value, strict=True) if extent != 1}]
            case "pairs":
                return [{"name": name, "value": number} for name, number in value.items()]
        return list(value) if self.form == "records" else [value]

    def fits(self, options: Mapping[str, Any]) -> bool:
        keys = {"flag": set(), "value": {self.key}, "shape": set(AXES), "pairs": {"name", "value"}}.get(self.form)
        return keys is None or (options.keys() == keys if self.form == "pairs" else options.keys() <= keys)

    def written(self, found: Sequence[dict[str, Any]]) -> Any:
        match self.form:
            case "flag":
                return True
            case "value":
                return found[0].get(self.key)
            case "shape":
                return [found[0].get(axis, 1) for axis in AXES]
            case "pairs":
                return {str(pair["name"]): pair["value"] for pair in found}
        return found if self.form == "records" else found[0]


def unfolded(model: Model, spellings: Sequence[Spelling]) -> list[Named]:
    fields = model.model_dump(mode="json", exclude_defaults=True)
    present = (spelling for spelling in spellings if spelling.field in fields)
    return [Named(name=s.name, options=options) for s in present for options in s.read(fields[s.field])]


def folded(items: Iterable[Named], spellings: Sequence[Spelling]) -> tuple[dict[str, Any], list[Named]]:
    """The fields, and the items that no field can hold."""
    held: dict[Spelling, list[dict[str, Any]]] = defaultdict(list)
    others = []
    for item in items:
        spelling = next((s for s in spellings if s.name == item.name and s.fits(item.options)), None)
        if spelling and (spelling.form in ("records", "pairs") or spelling not in held):
            held[spelling].append(item.options)
        else:
            others.append(item)
    values = {spelling.field: spelling.written(found) for spelling, found in held.items()}
    return {field: value for field, value in values.items() if value is not None}, others
