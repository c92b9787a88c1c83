"""Reads what log.hpp writes."""

import re
from collections import Counter, defaultdict
from pathlib import Path

LOG_VARIABLE = "PASSSEARCH_LOG"
# By kernel, then by reason. Each kernel that a guard saw is there.
Refusals = dict[str, Counter[str]]

_LINE = re.compile(r"^passsearch: (.*?): (\d+) x (?:variant \w+|the original, since (.*))$", re.MULTILINE)


def read_refusals(path: Path) -> Refusals:
    found: Refusals = defaultdict(Counter)
    for kernel, launches, reason in _LINE.findall(path.read_text(errors="replace")):
        found[kernel].update({reason: int(launches)} if reason else {})
    return dict(found)
