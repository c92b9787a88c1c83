"""Rewrites a guard's C++ so that the variable MUTANT can take out any one of its checks."""

import re
from importlib.resources import files

# These decide nothing, or have tests of their own.
_UNTOUCHED = [(files("passsearch.guard") / f"{name}.hpp").read_text() for name in ("entries", "intervals", "log")]
_PRELUDE = """#include <stdlib.h>
static const int mutant = getenv("MUTANT") ? atoi(getenv("MUTANT")) : -1;
"""
_DECISION = re.compile(
    r"(?<=\bif \()[^;\n]+(?=\)\s+(?:return false|continue);)"
    r"|(?<=\breturn )[^;]+(?:&&|\|\|)[^;]+(?=;)"
    r"|(?<= = )[^;?\n]+&&[^;?\n]+(?=;\n)"
)


def with_mutants(source):
    """Returns the new source, and the check that each number takes out."""
    checks = []

    def switched(text, dropped="false"):
        text = text.strip()
        for operator, neutral in (("||", "false"), ("&&", "true")):
            if len(parts := _split(text, operator)) > 1:
                return f" {operator} ".join(switched(part, neutral) for part in parts)
        if (group := re.fullmatch(r"(!?)\((.*)\)", text, re.DOTALL)) and len(_split(group[2], ",")) == 1:
            return f"{group[1]}({switched(group[2], 'true' if group[1] else dropped)})"
        checks.append(text)
        return f"(mutant == {len(checks) - 1} ? {dropped} : bool({text}))"

    for number, text in enumerate(_UNTOUCHED):
        source = source.replace(text, f"@{number}@")
    source = _DECISION.sub(lambda found: switched(found[0]), re.sub(r"(?m)^ *//.*\n", "", source))
    return _PRELUDE + re.sub(r"@(\d)@", lambda found: _UNTOUCHED[int(found[1])], source), checks


def _split(text, operator):
    parts, depth, start = [], 0, 0
    for index, letter in enumerate(text):
        depth += (letter in "({") - (letter in ")}")
        if not depth and text.startswith(operator, index):
            parts.append(text[start:index])
            start = index + len(operator)
    return [*parts, text[start:]]
