"""Reads what a model replied."""

import re

from passsearch.errors import DeclinedError
from passsearch.formats.skill import MAX_BODY

_THOUGHTS = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.DOTALL)
_BLOCK = re.compile(r"^[ \t]*(`{3,})[^`\n]*\n(.*?)(^[ \t]*\1`*[ \t]*$|\Z)", re.DOTALL | re.MULTILINE)
_LABEL = re.compile(r"^[ \t*#]*(name|description|advice)\**:\**", re.IGNORECASE | re.MULTILINE)
_LINE_WIDTH = 300


class CutOffError(DeclinedError):
    """The reply ends inside its code."""


def normalised(reply: str) -> str:
    """With plain line ends, and nothing that cannot be stored."""
    return re.sub(r"\r\n?", "\n", reply).encode(errors="replace").decode().replace("\0", "\ufffd")


def source_in(reply: str, kernel: str) -> str:
    """The last code block that names the kernel. A reply with no block is taken for code."""
    reply = _THOUGHTS.sub("", reply)
    blocks = list(_BLOCK.finditer(reply))
    if blocks and not blocks[-1][3]:
        raise CutOffError("the reply ends inside its code block")
    found = [code for code in [block[2] for block in blocks] or [reply] if kernel in code and "{" in code]
    if not found:
        raise DeclinedError(f"the reply has no code that defines {kernel}")
    return "\n".join(line.rstrip(" \t") for line in found[-1].strip().split("\n"))


def explanation(reply: str) -> str:
    return _BLOCK.sub("", _THOUGHTS.sub("", reply)).strip()


def advice_in(reply: str) -> tuple[str, str, str]:
    """A summary's name, description and body."""
    pieces = _LABEL.split(_THOUGHTS.sub("", reply))
    fields = {label.lower(): text.strip() for label, text in zip(pieces[1::2], pieces[2::2], strict=True)}
    name, description = (" ".join(fields.get(label, "").split())[:_LINE_WIDTH] for label in ("name", "description"))
    if not (name and description and fields.get("advice")):
        raise DeclinedError("the reply lacks a name, a description or advice")
    if len(fields["advice"]) > MAX_BODY:
        raise DeclinedError(f"the advice is over {MAX_BODY} characters long")
    return name, description, fields["advice"]
