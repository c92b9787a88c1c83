"""The host flags that guard code shares with its unit. `ld -r` keeps a mark such as IBT only if both have it."""

import re
from collections.abc import Sequence

_SHAPING = re.compile(
    r"-[fmB]|-Wa,|--?specs=|--(param|sysroot|target|gcc-|config|no-default-config)|(-Wp,)?-[DU]_FORTIFY_SOURCE"
)
_WITH_VALUE = frozenset({
    "-B", "-specs", "--specs", "--param", "--sysroot", "-target", "--config", "-mthread-model", "-meabi",
})  # fmt: skip
_FOR_ANOTHER_TOOL = re.compile(r"-X(?!arch_host|assembler)")
# These write files of their own, profile the code, need the whole program, or change how the guard's source is read.
_UNSHARED = re.compile(
    r"-f(no-)?("
    r"dump|opt-info|time-|diagnostics|save-optimization|optimization-record|proc-stat|deps-|record-|analyzer"
    r"|(cs-|auto-|memory-)?profile|(test-|condition-|path-)?coverage|branch-prob|instrument-function"
    r"|lto|thinlto|whole-program|virtual-function-elim|embed|offload|openmp|gpu|cuda"
    r"|short-enums|pack-struct|preprocessed|directives-only|module|(input|exec)-charset"
    r")|-Wa,(.*,)?(-a|--MD)"
)


def guard_flags(words: Sequence[str]) -> list[str]:
    flags = []
    rest = iter(words)
    for word in rest:
        if word == "-Xassembler":
            word = f"-Wa,{next(rest, '')}"
        if word in _WITH_VALUE:
            flags += [word, next(rest, "")]
        elif _FOR_ANOTHER_TOOL.match(word):
            next(rest, None)
        elif _SHAPING.match(word) and not _UNSHARED.match(word):
            flags.append(word)
    return flags
