"""Failures and warnings that reach the user as one message."""

import sys

_MAX_WORD, _MAX_LINE, _MAX_LINES = 400, 1500, 40


def shortened(text: str, limit: int = 200) -> str:
    """The start and the end of a text that may have any length."""
    return text if len(text) <= limit else f"{text[: limit // 2]}...{text[-(limit // 2) :]}"


def bounded(message: object) -> str:
    """Any message may quote the user's input."""
    lines = str(message).split("\n")
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES // 2 : -_MAX_LINES // 2] = ["..."]
    return "\n".join(
        shortened(" ".join(shortened(word, _MAX_WORD) for word in line.split(" ")), _MAX_LINE) for line in lines
    )


def warn(message: object) -> None:
    print(f"passsearch: warning: {bounded(message)}", file=sys.stderr)


def print_error(message: object) -> None:
    print(f"passsearch: error: {bounded(message)}", file=sys.stderr)


class PassSearchError(Exception):
    """A failure whose message names the cause and the remedy."""


class UsageError(PassSearchError):
    """The command was called wrongly."""


class FormatError(PassSearchError):
    """A stored file cannot be read."""


class DeclinedError(PassSearchError):
    """A command line, kernel or recipe that passsearch leaves to the plain compiler."""


class UnsafeError(DeclinedError):
    """A recipe that could give a wrong result, and that early releases accepted."""


class NoObjectError(DeclinedError):
    """A command line that yields no object, and so could never hold a variant."""


class RejectedError(DeclinedError):
    """A command line that the compiler itself refuses."""


class CompileError(PassSearchError):
    """A compiler failed, crashed or ran out of time."""


def first_error(output: str) -> str:
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    return next((line for line in lines if "error" in line.lower()), lines[0] if lines else "no message")[:400]
