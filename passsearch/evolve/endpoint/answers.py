"""The bodies that OpenAI-compatible servers answer with."""

from typing import Literal

from pydantic import BaseModel, NonNegativeInt, ValidationError

Ending = Literal["complete", "cut-off", "refused"]


class _Chunk(BaseModel):
    type: str = "text"
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Chunk | str] | None = None
    refusal: str | None = None


class Fault(BaseModel):
    message: str | None = None
    type: str | None = None
    code: int | str | None = None

    @property
    def is_lasting(self) -> bool:
        """An empty account has the status of a rate limit."""
        return "insufficient_quota" in (self.type, self.code)

    @property
    def status(self) -> int | None:
        return int(self.code or 0) if str(self.code) in map(str, range(400, 600)) else None


class Choice(BaseModel):
    message: _Message = _Message()
    finish_reason: str | None = None
    error: Fault | None = None

    @property
    def text(self) -> str:
        """Without the chunks that hold a model's thoughts."""
        content = self.message.content or ""
        chunks = [content] if isinstance(content, str) else content
        return "".join(c if isinstance(c, str) else c.text for c in chunks if isinstance(c, str) or c.type == "text")

    @property
    def ending(self) -> Ending:
        if self.finish_reason == "content_filter" or self.message.refusal:
            return "refused"
        return "cut-off" if self.finish_reason in ("length", "model_length") else "complete"


class _Usage(BaseModel):
    total_tokens: NonNegativeInt | None = None


class Answer(BaseModel):
    choices: list[Choice] | None = None
    usage: _Usage | None = None
    error: Fault | str | None = None

    @classmethod
    def read(cls, body: bytes) -> "Answer":
        """Empty for anything else."""
        try:
            return cls.model_validate_json(body)
        except ValidationError:
            return cls()

    @property
    def fault(self) -> Fault | None:
        """A gateway has often sent status 200 by the time that the model behind it fails."""
        error = self.error or (self.choices[0].error if self.choices else None)
        return Fault(message=error) if isinstance(error, str) else error
