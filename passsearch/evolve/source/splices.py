"""How a rewrite's functions enter their files."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from passsearch.evolve.source.definition import Definition
from passsearch.evolve.source.parts import Part

_ON_DEVICE = "#ifdef __CUDA_ARCH__"
_CAPTURES = "// On the device, the original code only fixes what the lambda captures, and in what order."


class Replacement(NamedTuple):
    """A rewrite's text for one part. The three texts follow one another in it."""

    part: Part
    helpers: str
    signature: str
    body: str


class Splice(NamedTuple):
    """`text` takes the place of a span of the file that holds `definition`."""

    definition: Definition
    start: int
    end: int
    text: str


def splices_of(replacement: Replacement) -> Iterator[Splice]:
    """Only the device's code is checked, so what the host can run keeps its original for the host."""
    part, helpers, signature, body = replacement
    old = part.definition

    def inserted(place: int, *lines: str) -> Splice:
        before, after = old.contents[:place].rstrip(" \t"), old.contents[place:].lstrip(" \t")
        start = len(before) if before.endswith("\n") else place
        opening, ending = "\n" * (not before.endswith("\n")), "\n" * (not after.startswith(("\n", "\r\n")))
        return Splice(old, max(start, old.start), max(start, old.start), opening + "\n".join(lines) + ending)

    if not (old.is_lambda or part.may_run_on_host):
        yield Splice(old, old.start, old.end, helpers + signature + body)
        return
    inside = body[1:-1].strip("\n").rstrip()
    if old.is_lambda:
        # The host lays the captures out for the device, in the order of their first use.
        yield inserted(old.body + 1, _ON_DEVICE, _CAPTURES, "if (false)", "#endif", "{")
        yield inserted(old.end - 1, "}", _ON_DEVICE, "{", inside, "}", "#endif")
        return
    if helpers:
        yield inserted(old.start, "#ifdef __CUDACC__", helpers.rstrip(), "#endif")
    yield inserted(old.body + 1, _ON_DEVICE, inside, "#else")
    yield inserted(old.end - 1, "#endif")


def marks_around(definition: Definition, mark: str) -> tuple[Splice, Splice]:
    """The lines after it keep their numbers, since another kernel's code may hold `__LINE__`."""
    line = 1 + definition.contents.count("\n", 0, definition.end)
    return (
        Splice(definition, definition.start, definition.start, f" {mark}\n"),
        Splice(definition, definition.end, definition.end, f"\n{mark}\n#line {line}\n"),
    )


def spliced(contents: str, spans: Iterable[tuple[int, int, str]]) -> str:
    """Texts for one place keep their order. They get the file's own line ends."""
    ending, pieces, position = "\r\n" if "\r\n" in contents else "\n", [], 0
    for start, end, text in sorted(spans, key=lambda span: span[0]):
        pieces += [contents[position:start], text.replace("\n", ending)]
        position = end
    return "".join((*pieces, contents[position:]))


def new_contents(splices: Iterable[Splice]) -> dict[Path, str]:
    by_file: dict[Path, list[Splice]] = defaultdict(list)
    for splice in splices:
        by_file[splice.definition.path].append(splice)
    return {path: spliced(own[0].definition.contents, (splice[1:] for splice in own)) for path, own in by_file.items()}
