"""Where a function or a lambda is defined in its file."""

import bisect
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from passsearch.evolve.source.tokens import Token, closing, texts, tokenise
from passsearch.formats.kernel_names import bare_name

_BEFORE_LAMBDA = ("(", ",", "=", "return")
_ACCESS = ("public", "protected", "private")
# Beside words, what may stand between the parameters and the body.
_TRAILING = frozenset("-><:&*,")


@dataclass(frozen=True)
class Definition:
    """Offsets are into `contents`, which keeps the file's own line ends and bytes."""

    path: Path
    contents: str = field(repr=False, compare=False)
    start: int
    body: int
    end: int
    # For a lambda, the bracket or the macro that it begins with.
    name: str
    is_lambda: bool = False

    @property
    def source(self) -> str:
        return readable(self.contents[self.start : self.end])

    @property
    def signature(self) -> str:
        return readable(self.contents[self.start : self.body])

    @cached_property
    def head(self) -> list[str]:
        return texts(tokenise(self.signature))

    def holds(self, other: "Definition") -> bool:
        return self.path == other.path and self.start < other.start and other.end <= self.end


def readable(text: str) -> str:
    return as_bytes(text).decode(errors="replace").replace("\r\n", "\n")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def read_source(path: Path) -> str:
    return path.read_bytes().decode(errors="surrogateescape")


def written_name(kernel: str) -> str:
    """A demangled name as it stands in the definition: without namespaces and template arguments."""
    return re.sub(r"<.*", "", bare_name(kernel)).rpartition("::")[2]


class SourceFile:
    def __init__(self, path: Path) -> None:
        self._path, self._contents = path, read_source(path)
        self._tokens = tokenise(self._contents)
        self._line_starts = [0, *(end.end() for end in re.finditer("\n", self._contents)), len(self._contents)]

    def functions_named(self, name: str) -> list[Definition]:
        """Overloads and those under a false #if too."""
        named = (position for position, token in enumerate(self._tokens) if token.text == name)
        return list(filter(None, map(self._function, named)))

    def functions_at(self, line: int) -> list[Definition]:
        """What looks like a function whose name stands on that line. A statement such as `if` does too."""
        return list(filter(None, map(self._function, self._on(line))))

    def lambdas_at(self, line: int) -> list[Definition]:
        return list(filter(None, map(self._lambda, self._on(line))))

    def _on(self, line: int) -> range:
        if not 0 < line < len(self._line_starts):
            return range(0)
        starts = self._line_starts[line - 1 : line + 1]
        return range(*(bisect.bisect_left(self._tokens, start, key=lambda token: token.start) for start in starts))

    def _function(self, position: int) -> Definition | None:
        tokens, name = self._tokens, self._tokens[position]
        opening, following = position + 1, texts(tokens[position + 1 : position + 4])
        if name.text == "operator":
            opening += following[1:].index("(") + 1 if "(" in following[1:] else 0
        elif following[:1] == ["<"]:
            opening = (closing(tokens, opening) or position) + 1
        if name.kind != "word" or texts(tokens[opening : opening + 1]) != ["("]:
            return None
        return self._definition(_first_of_declaration(tokens, position), opening, name.text, is_lambda=False)

    def _lambda(self, position: int) -> Definition | None:
        tokens, first = self._tokens, self._tokens[position]
        is_macro = first.kind == "word" and texts(tokens[position + 1 : position + 2]) == ["("]
        if not position or tokens[position - 1].text not in _BEFORE_LAMBDA or not (first.text == "[" or is_macro):
            return None
        return self._definition(position, position + is_macro, first.text, is_lambda=True)

    def _definition(self, first: int, position: int, name: str, is_lambda: bool) -> Definition | None:
        """From `position` on come the parameters, then the body."""
        tokens = self._tokens
        while position < len(tokens):
            token, following = tokens[position], texts(tokens[position + 1 : position + 2])
            # A constructor's initialisers or a further argument would follow.
            if tokens[position - 1].text == ")" and token.text in (":", ",") and following != [":"]:
                return None
            if token.text == "{" and (last := closing(tokens, position)):
                places = tokens[first].start, token.start, tokens[last].end
                return Definition(self._path, self._contents, *places, name, is_lambda)
            if token.text in ("(", "["):
                position = closing(tokens, position) or len(tokens)
            elif token.kind not in ("word", "literal") and token.text not in _TRAILING:
                return None
            position += 1
        return None


def _first_of_declaration(tokens: Sequence[Token], position: int) -> int:
    """A whole #if inside the head belongs to it, as one around `__launch_bounds__` does."""
    first, depth = position, 0
    for index in range(position - 1, -1, -1):
        token = tokens[index]
        if token.text in ";{}\ufeff" or (token.text == ":" and tokens[index - 1].text in _ACCESS):
            break
        if token.kind == "directive":
            word = re.match(r"#\s*(if|endif|)", token.text)
            assert word
            if not depth and word[1] != "endif":
                break
            depth += (word[1] == "endif") - (word[1] == "if")
            is_empty = index + 1 == first or tokens[index + 1].kind == "directive"
            first = index if word[1] == "if" and not (depth or is_empty) else first
        elif not depth:
            first = index
    return first
