"""The knowledge tree in data/knowledge: constraints, a branch for each hardware family, and guidance."""

from collections.abc import Sequence
from pathlib import Path

from passsearch.formats.capture import capability
from passsearch.skills.retrieval import bm25
from passsearch.toolchain import DATA

_TREE = DATA / "knowledge"
_GUIDANCE_PAGES = 3


def constraints(is_exact: bool) -> list[str]:
    names = ("reply", "rules", "exact" if is_exact else "tolerant")
    return [_page(_TREE / "constraints" / f"{name}.md")[1] for name in names]


def other_functions() -> str:
    return _page(_TREE / "constraints" / "other_functions.md")[1]


def hardware(arch: str) -> list[str]:
    """A page lists the architectures that it is for, as guidance lists traits."""
    pages = map(_page, sorted((_TREE / "hardware").glob("*.md")))
    return [text for tags, text in pages if f"sm_{capability(arch)}" in tags]


def guidance(traits: Sequence[str]) -> list[str]:
    pages = list(map(_page, sorted((_TREE / "guidance").glob("*.md"))))
    scores = bm25([dict.fromkeys(tags, 1) for tags, _ in pages], traits)
    ranked = sorted(zip(scores, pages, strict=True), key=lambda pair: -pair[0])
    return [text for score, (_, text) in ranked[:_GUIDANCE_PAGES] if score]


def _page(path: Path) -> tuple[list[str], str]:
    text = path.read_text().strip()
    if not text.startswith("For:"):
        return [], text
    tags, _, text = text.partition("\n")
    return tags.split()[1:], text.strip()
