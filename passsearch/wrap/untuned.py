"""The release of files that no entry can concern: the plain compiler's work, with no plan."""

import os
import signal
from collections.abc import Sequence

from passsearch.nvidia.plan.arguments import cuda_sources, option_value

_WRITING_DEPENDENCIES = (
    "-MD", "-MMD", "-Wp,", "--write-", "--generate-dependencies-with-compile",
    "--generate-nonsystem-dependencies-with-compile",
)  # fmt: skip


def writes_dependencies(words: Sequence[str]) -> bool:
    return any(word.startswith(_WRITING_DEPENDENCIES) for word in words)


def dependency_file(words: Sequence[str]) -> str | None:
    """None where only the compiler's plan would tell."""
    return option_value(words, "-MF", "--dependency-output")


def output_files(words: Sequence[str]) -> list[str]:
    """Those that may be objects."""
    named = option_value(words, "-o", "--output-file")
    return [named] if named else [f"{os.path.splitext(os.path.basename(name))[0]}.o" for name in cuda_sources(words)]


def compile_untuned(command: list[str], rule: str, manifest: str) -> int | None:
    """The object still depends on the manifest, which may gain an entry for it. None if the compiler did not start."""
    try:
        child = os.posix_spawnp(command[0], command, os.environ, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
    except OSError:
        return None
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: os.kill(child, received))
    from pathlib import Path

    from passsearch.wrap.dependencies import add_dependencies

    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    if rule and not status:
        add_dependencies([Path(rule)], Path(manifest).absolute())
    return status if status >= 0 else 128 - status
