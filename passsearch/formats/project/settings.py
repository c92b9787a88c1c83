"""passsearch.toml: the settings that a team shares. It arrives with a checkout, so none of them is a command."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationError

from passsearch.errors import FormatError, shortened
from passsearch.formats.document import MAX_DEPTH, read_text
from passsearch.formats.project.duration import seconds_in
from passsearch.formats.project.parameters import Declaration
from passsearch.formats.project.tables import Pattern, Table
from passsearch.workspace import SETTINGS_NAME

_REMEDY = "docs/commands.md lists the settings."
# tomllib takes quadratic time and memory over the parts of a dotted key.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|'[^'\n]*+'|"(?:[^"\\\n]|\\.)*+")[ \t]*+\."""
_DEEP_KEY = re.compile(rf"(?:^[ \t\[]*+|[{{,])(?:{_KEY_PART}){{{MAX_DEPTH}}}", re.MULTILINE)
_EXPECTED = {
    "string_type": "it must be text in quotes",
    "float_type": "it must be a number, without quotes",
    "bool_type": "it must be true or false, without quotes",
    "list_type": 'it must be a list, as in ["a", "b"]',
    "int_type": "it must be a whole number, without quotes",
    "dict_type": "it must be a table",
    "model_type": "it must be a table",
}


def _valid_duration(value: object) -> str:
    """TOML has types of its own for 300 and for 01:30:00."""
    seconds_in(text := str(value))
    return text


Duration = Annotated[str, BeforeValidator(_valid_duration)]


class RecordSettings(Table):
    kernel: Pattern | None = None


class TuneSettings(Table):
    kernel: Pattern | None = None
    budget: Duration | None = None
    rtol: Annotated[float, Field(ge=0, lt=1)] = 0.0
    min_share: Annotated[float, Field(ge=0, le=1)] = 0.01


class VerifySettings(Table):
    ignore: list[Pattern] = Field(default_factory=list)
    compare: list[Annotated[str, Field(min_length=1)]] = Field(default_factory=list)


class KernelTolerance(Table):
    kernel: Pattern
    rtol: Annotated[float, Field(ge=0, lt=1)] = 0.0
    atol: Annotated[float, Field(ge=0)] = 0.0


class PromiseSettings(Table):
    restrict: list[Pattern] = Field(default_factory=list)
    unedited_graphs: bool = False


class Settings(Table):
    record: RecordSettings = Field(default_factory=RecordSettings)
    tune: TuneSettings = Field(default_factory=TuneSettings)
    verify: VerifySettings = Field(default_factory=VerifySettings)
    promises: PromiseSettings = Field(default_factory=PromiseSettings)
    parameters: list[Declaration] = Field(default_factory=list)
    tolerances: list[KernelTolerance] = Field(default_factory=list)

    @classmethod
    def of(cls, root: Path) -> Self:
        path = root / SETTINGS_NAME
        if not path.exists():
            return cls()
        text = read_text(path, "settings file", "Save it as UTF-8 TOML.")
        if _DEEP_KEY.search(text):
            raise FormatError(f"cannot read the settings file {path}: a key has over {MAX_DEPTH} parts. {_REMEDY}")
        try:
            return cls.model_validate(tomllib.loads(text))
        except ValidationError as error:
            raise FormatError(f"cannot read the settings file {path}: {_describe(error)}. {_REMEDY}") from error
        except (ValueError, RecursionError) as error:
            raise FormatError(f"cannot read the settings file {path}: it is not TOML: {error}. {_REMEDY}") from error


_REPEATED: dict[str, type[Table]] = {"parameters": Declaration, "tolerances": KernelTolerance}


def _describe(error: ValidationError) -> str:
    first = error.errors()[0]
    key = shortened(".".join(part for part in first["loc"] if isinstance(part, str) and part != "[key]"))
    if key in _REPEATED and first["type"] == "list_type":
        return f"{key}: write each declaration under [[{key}]], with double brackets"
    if first["type"] != "extra_forbidden":
        return f"{key}: {_EXPECTED.get(first['type'], first['msg'].removeprefix('Value error, '))}"
    if key == "verify.check":
        return f"{key}: a shared file may not name a command. Pass it with --check"
    known = _keys(Settings().model_dump(by_alias=True))
    if (name := key.partition(".")[0]) in _REPEATED:
        known = [f"{name}.{field.alias}" for field in _REPEATED[name].model_fields.values()]
    misplaced = [other for other in known if other.rpartition(".")[2] == key.rpartition(".")[2]]
    likely = misplaced or difflib.get_close_matches(key.lower(), known, 1, 0.75)
    return f"{key} is not a setting" + (f"; the nearest is {' or '.join(likely)}" if likely else "")


def _keys(tables: dict[str, Any]) -> list[str]:
    return [*tables, *(f"{name}.{key}" for name, table in tables.items() for key in table)]
