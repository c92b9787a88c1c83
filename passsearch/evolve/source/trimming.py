"""Cuts host code, kernels and C++ libraries from a preprocessed unit, since cicc spends most of its time on them.

This is a guess. It is used only where the original's code survives it, and never for the code that is reported.
"""

import re
from collections.abc import Iterator, Sequence

from passsearch.evolve.source.tokens import Token, closing, texts, tokenise

_MARKER = re.compile(r'^(?=# \d+ ")', re.MULTILINE)
_PLACE = re.compile(r'# \d+ "([^"\n]*)"( [12]\b)?')
_LIBRARY = re.compile(r"/(?:c\+\+|cccl|thrust|cub|include/cuda)/")
_C_HEADER = re.compile(r"/usr/include/|/lib/gcc/")
_TYPES = {"typedef", "struct", "class", "union"}
_LIBRARY_NAMES = {"std", "thrust", "cub"}
# What nvcc includes before the unit's first line ends here.
_PREAMBLE_END = '"<command-line>" 2\n'


def trimmed(text: str) -> str:
    preamble, end, own = text.rpartition(_PREAMBLE_END)
    own = "".join(_outside_libraries(own))
    kept, position = [preamble, end], 0
    for item, is_function in _items([token for token in tokenise(own) if token.kind != "directive"]):
        head = set(texts(item[: texts(item).index("{")] if is_function else item))
        if (is_function and head.isdisjoint(("device", "constexpr"))) or not head.isdisjoint(_LIBRARY_NAMES):
            kept.append(own[position : item[0].start])
            position = item[-1].end
    return "".join((*kept, own[position:]))


def _outside_libraries(text: str) -> Iterator[str]:
    """A C header stays even where a library included it first, since it is included only once."""
    including = [""]
    for part in _MARKER.split(text):
        file, move = place.groups() if (place := _PLACE.match(part)) else ("", None)
        if move == " 1":
            including.append(file)
        elif move == " 2":
            del including[-1:]
        if not any(map(_LIBRARY.search, [file] if _C_HEADER.search(file) else including)):
            yield part


def _items(tokens: Sequence[Token]) -> Iterator[tuple[Sequence[Token], bool]]:
    """The declarations outside classes and functions, each with whether it defines a function."""
    start = position = 0
    while position < len(tokens):
        sign, head = tokens[position].text, tokens[start : start + 2]
        opens_scope = "namespace" in texts(head) or (head[0].text == "extern" and position == start + 2)
        if sign == "}" or (sign == "{" and opens_scope):
            start = position + 1
        elif sign in ("{", "(", ";"):
            is_function = sign == "{" and tokens[position - 1].text == ")" and head[0].text not in _TYPES
            position = position if sign == ";" else closing(tokens, position) or len(tokens)
            if is_function or sign == ";":
                yield tokens[start : position + 1], is_function
                start = position + 1
        position += 1
