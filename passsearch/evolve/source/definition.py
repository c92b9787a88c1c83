"""Where a kernel is defined, and its file with another definition in that place."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from passsearch.evolve.source.tokens import closing, texts, tokenise
from passsearch.formats.kernel_names import bare_name


@dataclass(frozen=True)
class Definition:
    """Offsets are into `contents`, which keeps the file's own line ends and bytes."""

    path: Path
    contents: str
    start: int
    body: int
    end: int

    @property
    def source(self) -> str:
        return readable(self.contents[self.start : self.end])

    @property
    def signature(self) -> str:
        return readable(self.contents[self.start : self.body])

    def replaced(self, source: str) -> str:
        ending = "\r\n" if "\r\n" in self.contents else "\n"
        return self.contents[: self.start] + source.replace("\n", ending) + self.contents[self.end :]


def readable(text: str) -> str:
    return as_bytes(text).decode(errors="replace").replace("\r\n", "\n")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def read_source(path: Path) -> str:
    return path.read_bytes().decode(errors="surrogateescape")


def written_name(kernel: str) -> str:
    """A demangled name as it stands in the definition: without namespaces and template arguments."""
    return re.sub(r"<.*", "", bare_name(kernel)).rpartition("::")[2]


def definitions_in(path: Path, name: str) -> Iterator[Definition]:
    """Every function of that name with a body, overloads and those under a false #if too."""
    contents = read_source(path)
    tokens = tokenise(contents) if name in contents else []
    for position, token in enumerate(tokens):
        if token.text != name or texts(tokens[position + 1 : position + 2]) != ["("]:
            continue
        body = (closing(tokens, position + 1) or len(tokens)) + 1
        if texts(tokens[body : body + 1]) != ["{"] or not (last := closing(tokens, body)):
            continue
        first = position
        while first and tokens[first - 1].kind != "directive" and tokens[first - 1].text not in ";{}\ufeff":
            first -= 1
        yield Definition(path, contents, tokens[first].start, tokens[body].start, tokens[last].end)
