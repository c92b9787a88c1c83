"""Failures and warnings that reach the user as one message."""

import sys


def warn(message: object) -> None:
    print(f"passsearch: warning: {message}", file=sys.stderr)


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
