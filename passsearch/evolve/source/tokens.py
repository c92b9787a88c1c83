"""Enough of C++'s lexical rules to find functions in a text that is not preprocessed."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<comment>//(?:\\\r?\n|[^\n])*|/\*.*?\*/)
    |(?P<directive>\#(?:\\\r?\n|[^\n])*)
    |(?P<raw>(?:u8|[uUL])?R"(?P<mark>[^\s()\\]{0,16})\(.*?\)(?P=mark)")
    |(?P<literal>"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\.?\d(?:[eEpP][+-]|'\w|[\w.])*)
    |(?P<word>[A-Za-z_$][\w$]*)
    |(?P<sign>/\*|<%|%>|%:|\S)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_CLOSING = {"(": ")", "{": "}", "[": "]", "<": ">"}


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


def tokenise(text: str) -> list[Token]:
    """Without comments. A directive is one token."""
    found = (Token(match.lastgroup or "", match[0], *match.span()) for match in _TOKEN.finditer(text))
    return [token for token in found if token.kind != "comment"]


def closing(tokens: Sequence[Token], opening: int) -> int | None:
    """The position of the bracket that closes the one at `opening`."""
    first, depth = tokens[opening].text, 0
    for position in range(opening, len(tokens)):
        depth += (tokens[position].text == first) - (tokens[position].text == _CLOSING[first])
        if not depth:
            return position
    return None


def texts(tokens: Sequence[Token]) -> list[str]:
    return [token.text for token in tokens]
