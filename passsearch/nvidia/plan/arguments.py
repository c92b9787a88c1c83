"""A first look at a command line, cheap enough for calls that are only passed through."""

import os
import shlex
from collections.abc import Sequence

_MAX_NESTING = 16
_OPTIONS_FILE = ("--options-file", "-optf")
_NOT_COMPILING = frozenset({
    "--version", "-V", "--help", "-h", "-E", "--preprocess", "-M", "-MM", "--generate-dependencies",
    "--generate-nonsystem-dependencies", "--dryrun", "-dryrun", "-###", "-fsyntax-only", "-clean",
    "--clean-targets",
})  # fmt: skip
# Their values belong to another tool, and may look like nvcc's own flags.
_FORWARDING = frozenset({
    "-Xcompiler", "--compiler-options", "-Xlinker", "--linker-options", "-Xptxas", "--ptxas-options",
    "-Xnvlink", "--nvlink-options", "-Xarchive", "--archive-options", "-Xcudafe", "-Xcicc", "-Xfatbin",
    "-Xclang", "-Xcuda-ptxas", "-Xcuda-fatbinary", "-mllvm",
})  # fmt: skip
_JOINED_LANGUAGE = ("-x", "--x=", "--language=")
# Their values are files, but not sources.
_NAMING_A_FILE = frozenset({
    "-o", "--output-file", "--output", "-MF", "--dependency-output", "-MT", "-MQ", "--dependency-target-name", "-MJ",
    "-include", "--include", "--pre-include", "-imacros", "-include-pch", "-ccbin", "--compiler-bindir", "-arbin",
    "--archiver-binary", "-time", "--time", "-fdevice-time-trace", "--fdevice-time-trace", "--serialize-diagnostics",
    "--config", "-T",
})  # fmt: skip
# CMake and Meson compile these to identify and test a compiler.
_PROBES = (
    "CMakeCUDACompilerId.cu",
    "CMakeCUDACompilerABI.cu",
    "/CMakeFiles/CMakeScratch",
    "/CMakeFiles/CMakeTmp",
    "/meson-private",
)


def expand(compiler: str, arguments: Sequence[str]) -> list[str]:
    """The compiler's own words, with options files and flags from the environment spelled out."""
    if compiler == "nvcc":
        before, after = (_split(os.environ.get(f"NVCC_{end}_FLAGS", "")) for end in ("PREPEND", "APPEND"))
        arguments = [*before, *arguments, *after]
    return _expand(arguments, 0)


def _expand(arguments: Sequence[str], depth: int) -> list[str]:
    expanded = []
    words = iter(arguments)
    for word in words:
        name, equals, joined = word.partition("=")
        if word in _FORWARDING:
            next(words, None)
        elif name in _OPTIONS_FILE:
            for file in (joined if equals else next(words, "")).split(","):
                expanded += _read(file, depth)
        elif word.startswith("@"):
            expanded += _read(word[1:], depth)
        else:
            expanded.append(word)
    return expanded


def _read(file: str, depth: int) -> list[str]:
    # A missing or endlessly nested file is for the real compiler to report.
    if depth >= _MAX_NESTING or not os.path.isfile(file):
        return []
    try:
        with open(file, errors="surrogateescape") as text:
            return _expand(_split(text.read()), depth + 1)
    except OSError:
        return []


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return text.split()


def option_value(words: Sequence[str], *names: str) -> str | None:
    found = None
    for position, word in enumerate(words):
        name, equals, joined = word.partition("=")
        if name in names:
            found = joined if equals else "".join(words[position + 1 : position + 2])
    return found


def cuda_sources(words: Sequence[str]) -> list[str]:
    """The files that look like CUDA sources. The compiler's plan has the last word."""
    languages = {words[i + 1] for i, word in enumerate(words[:-1]) if word in ("-x", "--x", "--language")}
    languages |= {word.removeprefix("-x").rpartition("=")[2] for word in words if word.startswith(_JOINED_LANGUAGE)}
    pairs = zip(("", *words), words, strict=False)
    inputs = [word for before, word in pairs if not word.startswith("-") and before not in _NAMING_A_FILE]
    if languages.isdisjoint({"cu", "cuda"}):
        return [word for word in inputs if word.endswith(".cu")]
    return [word for word in inputs if os.path.isfile(word) and not word.endswith((".o", ".a", ".so"))]


def compiles_cuda(words: Sequence[str]) -> bool:
    sources = cuda_sources(words)
    places = [os.getcwd(), *sources]
    is_probe = any(probe in place for probe in _PROBES for place in places)
    return bool(sources) and not is_probe and _NOT_COMPILING.isdisjoint(words)
