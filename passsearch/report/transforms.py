"""The list that `passsearch transforms` prints."""

from typing import TypedDict

from passsearch.report.terminal import console, table
from passsearch.transforms.registry import all_transforms


class Listed(TypedDict):
    name: str
    # What each means, by its key in `pin --step`.
    options: dict[str, str]
    summary: str


def list_transforms() -> list[Listed]:
    return [
        Listed(
            name=name,
            options={key.replace("_", "-"): field.description or "" for key, field in kind.model_fields.items()},
            summary=kind.SUMMARY,
        )
        for name, kind in all_transforms().items()
    ]


def print_transforms() -> None:
    rows = [(row["name"], ", ".join(row["options"]), row["summary"]) for row in list_transforms()]
    console().print(table(("name", "options", "summary"), rows))
