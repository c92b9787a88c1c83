"""What the tables of passsearch.toml have in common."""

from typing import Annotated

from pydantic import AfterValidator, ConfigDict

from passsearch.formats.document import Model
from passsearch.formats.project.patterns import compile_pattern


def _valid_pattern(pattern: str) -> str:
    # In double quotes, TOML reads a word boundary as a backspace, which would silently match nothing.
    if "\b" in pattern:
        raise ValueError("write a regular expression with backslashes in single quotes")
    compile_pattern(pattern)
    return pattern


Pattern = Annotated[str, AfterValidator(_valid_pattern)]


class Table(Model):
    """Keys are spelled as their options are."""

    model_config = ConfigDict(strict=True, alias_generator=lambda name: name.replace("_", "-"))
