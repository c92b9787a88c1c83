"""The wrapper's entry points. A call that is only passed through imports as little as it can."""

import os
import re
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from passsearch.nvidia.plan.arguments import compiles_cuda, cuda_sources, expand
from passsearch.programs import is_path_wrapper, programs_named

USAGE = "usage: passsearch-cc [--manifest=FILE] COMPILER [ARGUMENT...]"
# The compilers that wrappers further out are running. Inside one, a wrapper only passes calls on.
ACTIVE = "PASSSEARCH_ACTIVE"
_CACHES = ("ccache", "sccache")
_SHIM = re.compile(r"passsearch-(nvcc|clang|clang\+\+)")
_COMPILER = re.compile(r"(?:.*-)?(nvcc|clang)(?:\+\+)?(?:-[\d.]+)?")


def launcher_main() -> NoReturn:
    words = sys.argv[1:]
    if words[:1] == ["--mlir"]:
        from passsearch.wrap.mlir_unit import main

        sys.exit(main(words[1:]))
    caches = []
    while words:
        name = os.path.basename(words[0])
        if words[0] == "--manifest" and words[1:]:
            words[:2] = [f"--manifest={words[1]}"]
        elif words[0].startswith("--manifest="):
            manifest = words.pop(0).partition("=")[2]
            if not manifest:
                _fail(f"--manifest names no file\n{USAGE}", 2)
            # Through the environment it also reaches a shim behind a script, such as Kokkos's nvcc_wrapper.
            os.environ["PASSSEARCH_MANIFEST"] = os.path.abspath(manifest)
        elif name == "passsearch-cc":
            words.pop(0)
        elif name in _CACHES and words[1:]:
            caches.append(words.pop(0))
        else:
            break
    if words in (["--help"], ["-h"]):
        print(USAGE)
        sys.exit(0)
    if not words or words[0].startswith("-"):
        _fail(USAGE, 2)
    name = os.path.basename(words[0])
    if shim := _SHIM.fullmatch(name):
        _shim(shim[1], words[1:], caches)
    compiler = words[0] if os.sep in words[0] else _next_on_path(name)
    if is_path_wrapper(compiler):
        _shim(name, words[1:], caches)
    kinds = (_COMPILER.fullmatch(os.path.basename(path)) for path in (compiler, os.path.realpath(compiler)))
    _wrap(next((kind[1] for kind in kinds if kind), None), compiler, words[1:], caches)


def nvcc_main() -> NoReturn:
    _shim("nvcc", sys.argv[1:])


def clang_main() -> NoReturn:
    _shim("clang", sys.argv[1:])


def clangxx_main() -> NoReturn:
    _shim("clang++", sys.argv[1:])


def _shim(name: str, arguments: Sequence[str], caches: Sequence[str] = ()) -> NoReturn:
    named = "" if ACTIVE in os.environ else os.environ.get("PASSSEARCH_COMPILER", "")
    if not named or _SHIM.fullmatch(os.path.basename(named)) or is_path_wrapper(named):
        named = name
    compiler = named if os.sep in named else _next_on_path(named)
    _wrap(name.rstrip("+"), compiler, arguments, caches)


def _wrap(kind: str | None, compiler: str, arguments: Sequence[str], caches: Sequence[str]) -> NoReturn:
    outer = os.environ.get(ACTIVE)
    if kind:
        os.environ[ACTIVE] = os.pathsep.join(filter(None, (outer, compiler)))
    if kind and outer is None and compiles_cuda(words := expand(kind, arguments)):
        # A cache would answer without the intermediate files, so it is left out for CUDA sources.
        status = _compile(kind, compiler, arguments, words)
        if status is not None:
            # Tearing the interpreter down would only delay the build.
            sys.stderr.flush()
            os._exit(status)
    _become([*caches, compiler, *arguments])


def _compile(kind: str, compiler: str, arguments: Sequence[str], words: Sequence[str]) -> int | None:
    outline = None
    if manifest := os.environ.get("PASSSEARCH_MANIFEST"):
        from passsearch.wrap import untuned
        from passsearch.wrap.outline import read_outline

        outline = read_outline(manifest)
        if outline and not (outline.templates or outline.names_any(cuda_sources(words))):
            rule = untuned.dependency_file(words) if untuned.writes_dependencies(words) else ""
            if rule is not None:
                status = untuned.compile_untuned([compiler, *arguments], rule, manifest)
                if status == 0 and any(map(outline.is_launched_by, untuned.output_files(words))):
                    from passsearch.wrap.build import guard_compiled

                    guard_compiled(kind, compiler, arguments, words, outline)
                return status
    from passsearch.wrap.build import build

    return build(kind, compiler, arguments, words, outline)


def _become(command: list[str]) -> NoReturn:
    # Python ignores these, and the compiler would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    sys.stderr.flush()
    try:
        os.execvp(command[0], command)
    except OSError as error:
        _fail(f"cannot run {command[0]}: {error.strerror}. Check the compiler's path.", 127)


def _next_on_path(name: str) -> str:
    running = os.environ.get(ACTIVE, "").split(os.pathsep)
    # A script named nvcc may call `nvcc` again, and must then get the next one.
    program = next((program for program in programs_named(name) if program not in running), None)
    if program is None and name == "nvcc":
        from passsearch.toolchain import nvcc_candidates

        program = next((program for program in nvcc_candidates() if program not in running), None)
    return program or _fail(f"{name} was not found. Put it on PATH, or name it in PASSSEARCH_COMPILER.", 127)


def _fail(message: str, status: int) -> NoReturn:
    from passsearch.errors import bounded

    print(f"passsearch: {bounded(message)}", file=sys.stderr)
    sys.exit(status)
