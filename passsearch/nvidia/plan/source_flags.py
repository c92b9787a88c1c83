"""The flags that decide how a unit's source is read. None of them writes a file or names a program."""

import re
from collections.abc import Sequence

_DEFINING = ("-D", "--define-macro")
_VALUED = frozenset({
    *_DEFINING, "-U", "--undefine-macro", "-I", "--include-path", "-isystem", "--system-include", "-iquote",
    "-idirafter", "-include", "--pre-include", "-std", "--std", "--optimize", "-default-stream", "--default-stream",
    "-maxrregcount", "--maxrregcount",
})  # fmt: skip
_JOINED = ("-D", "-U", "-I", "-O", "-isystem", "-iquote", "-idirafter")
_SWITCH = re.compile(r"--?(expt-relaxed-constexpr|(expt-)?extended-lambda|restrict|extra-device-vectorization)")
# nvcc hands values to the shell between double quotes, and escapes a quote only in a macro.
_ACTIVE_IN_QUOTES = re.compile(r"[$`]|\\(?!,)")


def source_flags(words: Sequence[str]) -> list[str]:
    flags, rest = [], iter(words)
    for word in rest:
        option = [word, next(rest, "")] if word in _VALUED else [word]
        is_known = word.partition("=")[0] in _VALUED or word.startswith(_JOINED) or _SWITCH.fullmatch(word)
        if is_known and _stays_text(option[-1], word.startswith(_DEFINING)):
            flags += option
    return flags


def _stays_text(value: str, is_macro: bool) -> bool:
    return value.isprintable() and not _ACTIVE_IN_QUOTES.search(value) and (is_macro or '"' not in value)
