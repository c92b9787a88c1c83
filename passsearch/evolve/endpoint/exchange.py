"""Prompts and replies as files, for a GPU host that reaches no model."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from passsearch.errors import PassSearchError
from passsearch.formats.document import read_text, write_atomically
from passsearch.formats.results.evolution import Node

_PROMPT, _REPLY = ".prompt.md", ".reply.md"


@dataclass(frozen=True)
class ReplyFile:
    """`prompt` is empty where its file is not beside the reply's."""

    name: str
    file: str
    prompt: str
    reply: str


def write_prompts(folder: Path, waiting: Iterable[Node]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for node in waiting:
        write_atomically(folder / f"{node.name}{_PROMPT}", node.prompt.encode())


def read_replies(folder: Path, stem: str) -> list[ReplyFile]:
    def read(path: Path) -> str:
        return read_text(path, "prompt or reply", "Save it as UTF-8 text.") if path.is_file() else ""

    names = [path.name.removesuffix(_REPLY) for path in sorted(folder.glob(f"{stem}-*{_REPLY}"))]
    if not names:
        raise PassSearchError(
            f"{folder} has no reply for {stem}. Save the reply to NAME{_PROMPT} as NAME{_REPLY}, or choose its kernel."
        )
    return [ReplyFile(n, n + _REPLY, read(folder / (n + _PROMPT)), read(folder / (n + _REPLY))) for n in names]
