"""A unit that is preprocessed and trimmed once, so that a rewrite costs little more than its own code."""

import re

from passsearch.evolve.source.definition import Definition
from passsearch.evolve.source.front_end import FrontEnd
from passsearch.evolve.source.splices import Splice, new_contents
from passsearch.evolve.source.trimming import trimmed

MARK = "__passsearch_rewrite"
_MACRO = re.compile(r"^#(?:define|undef) .*\n", re.MULTILINE)


class Shortcut:
    def __init__(self, front_end: FrontEnd, definition: Definition) -> None:
        self._front_end = front_end
        marked = new_contents([Splice(definition, definition.start, definition.end, f" {MARK};")])
        text = front_end.preprocess(marked, "-dD")
        self._macros = "".join(_MACRO.findall(text.partition(MARK)[0]))
        self._before, _, self._after = trimmed(_MACRO.sub("\n", text)).partition(MARK)

    def compile(self, source: str) -> str:
        expanded = self._front_end.expand(f"{self._macros}{source}\n")
        return self._front_end.compile(f"{self._before}\n{expanded}{self._after}", with_bitcode=False)[0]
