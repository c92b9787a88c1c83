"""Versioned JSON files: bounded reads with clear errors, and atomic writes."""

import json
import os
import re
import secrets
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from passsearch.errors import FormatError, PassSearchError, shortened

MAX_BYTES = 256 << 20
MAX_DEPTH = 32

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{8,64}$")]
Architecture = Annotated[str, Field(pattern=r"^(sm|compute)_[0-9]{2,3}[a-z]?$")]
Count = Annotated[int, Field(ge=0, lt=1 << 64)]
Extent = Annotated[int, Field(ge=1, lt=1 << 32)]
Dim3 = tuple[Extent, Extent, Extent]

# A string that is cut off matches too, or the search would start again at each quote inside it.
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_MERGE_MARKER = re.compile(r"^(<{7}|>{7}) ", re.MULTILINE)


class Model(BaseModel):
    """An immutable value with no unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    def replace(self, **changes: Any) -> Self:
        return self.model_validate({**dict(self), **changes})


class Document(Model):
    """A model that is stored with its format's version."""

    KIND: ClassVar[str]
    REMEDY: ClassVar[str]
    VERSION: ClassVar[int] = 1

    version: int = 1

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.parse(read_text(path, cls.KIND, cls.REMEDY), str(path))

    @classmethod
    def parse(cls, text: str, origin: str) -> Self:
        def refuse(cause: str, remedy: str = cls.REMEDY) -> FormatError:
            return FormatError(f"cannot read the {cls.KIND} {origin}: {cause}. {remedy}")

        if _MERGE_MARKER.search(text):
            raise refuse("it holds merge conflict markers", "Join the two sides with `passsearch merge`.")
        if _is_too_deep(text):
            raise refuse(f"it nests deeper than {MAX_DEPTH} levels")
        try:
            fields = json.loads(text, object_pairs_hook=_without_repeats)
        except ValueError as error:
            raise refuse(f"it is cut off or is not JSON ({error})") from error
        version = fields.get("version") if isinstance(fields, dict) else None
        if type(version) is not int or version < 1:
            raise refuse("it has no format version")
        if version > cls.VERSION:
            raise refuse(f"its version {version} is newer than version {cls.VERSION}", "Upgrade passsearch.")
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise refuse(describe(error)) from error

    def fields(self) -> dict[str, Any]:
        return {"version": self.VERSION, **self.model_dump(mode="json", exclude_defaults=True)}

    def save(self, path: Path) -> None:
        write_atomically(path, (readable_json(self.fields()) + "\n").encode())


def describe(error: ValidationError) -> str:
    first = error.errors()[0]
    place = shortened(".".join(map(str, first["loc"])))
    cause = first["msg"].removeprefix("Value error, ")
    return f"{place}: {cause}" if place else cause


def read_text(path: Path, kind: str, remedy: str) -> str:
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_BYTES or len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise FormatError(f"cannot read the {kind} {path}: it is over {MAX_BYTES >> 20} MiB. {remedy}")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise FormatError(f"cannot read the {kind} {path}: {error.strerror}. {remedy}") from error
    except UnicodeDecodeError as error:
        raise FormatError(f"cannot read the {kind} {path}: it is not UTF-8 text. {remedy}") from error


def write_atomically(path: Path, data: bytes) -> None:
    """Readers see the old file or the new one, never a part."""
    path = path.resolve()
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        partial.write_bytes(data)
        if path.exists():
            partial.chmod(path.stat().st_mode)
        partial.replace(path)
    except OSError as error:
        raise PassSearchError(f"cannot write {path}: {error.strerror}. Check the folder and its free space.") from error
    finally:
        if partial.exists():
            partial.unlink()


def readable_json(value: Any, indent: str = "") -> str:
    """JSON with a line for each field, but small flat values on one line, so that diffs stay short."""
    flat = json.dumps(value)
    if not isinstance(value, dict | list):
        return flat
    members = value.values() if isinstance(value, dict) else value
    if len(flat) <= 100 and not any(isinstance(member, dict | list) for member in members):
        return flat
    inner = indent + "  "
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + readable_json(item, inner) for item in value) + f"\n{indent}]"
    lines = (f"{inner}{json.dumps(key)}: {readable_json(item, inner)}" for key, item in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) != len(pairs):
        raise ValueError("a key appears twice in one object")
    return fields


def _is_too_deep(text: str) -> bool:
    depth = 0
    for bracket in re.finditer(r"[][{}]", _STRING.sub("", text)):
        depth += 1 if bracket[0] in "[{" else -1
        if depth > MAX_DEPTH:
            return True
    return False
