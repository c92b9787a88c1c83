"""Asks an OpenAI-compatible endpoint. The key is sent to it alone, and is never stored or shown."""

import os
import threading
import urllib.parse
from dataclasses import dataclass, replace

from passsearch.errors import PassSearchError, UsageError
from passsearch.evolve.endpoint.answers import Ending

KEY_VARIABLE = "PASSSEARCH_API_KEY"
# Code has short tokens, so this errs towards too many.
_CHARACTERS_PER_TOKEN = 3
_NEWER_LIMIT = "max_completion_tokens"


class BudgetSpentError(PassSearchError):
    """The next request could pass the token budget."""


class PromptRefusedError(PassSearchError):
    """The server will not take this request, perhaps for its length."""


@dataclass(frozen=True)
class Reply:
    text: str
    tokens: int
    ending: Ending


class Endpoint:
    """Threads may share it."""

    def __init__(self, url: str, model: str, budget: int, reply_tokens: int, seconds: float) -> None:
        self._url = _completions_url(url)
        self.model, self._budget, self._reply_tokens, self._seconds = model, budget, reply_tokens, seconds
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UsageError(f"{KEY_VARIABLE} holds a character that no key has.")
        self._limit_name = "max_tokens"
        self._lock, self._is_closed = threading.Lock(), False
        self.spent = 0

    def close(self) -> None:
        self._is_closed = True

    def ask(self, prompt: str) -> Reply:
        """A reply that is cut off is asked for once more, with twice the room."""
        first = self._ask(prompt, self._limit_name, self._reply_tokens)
        if first.ending != "cut-off":
            return first
        try:
            second = self._ask(prompt, self._limit_name, 2 * self._reply_tokens)
        except PassSearchError:
            return first
        return replace(second, tokens=first.tokens + second.tokens)

    def _ask(self, prompt: str, limit_name: str, limit: int) -> Reply:
        # The client takes a second to load, which other commands need not wait for.
        from passsearch.evolve.endpoint.transport import RequestError, post

        reserved = len(prompt) // _CHARACTERS_PER_TOKEN + limit
        messages = [{"role": "user", "content": prompt}]
        body = {"model": self.model, "messages": messages, limit_name: limit, "stream": False}
        try:
            answer = post(self._url, self._key, body, self._seconds, lambda tries: self._reserve(tries * reserved))
        except RequestError as error:
            if error.status == 400 and _NEWER_LIMIT in str(error) and limit_name != _NEWER_LIMIT:
                return self._ask(prompt, _NEWER_LIMIT, limit)
            cause = " ".join(self._scrubbed(str(error)).split())[:300]
            raise (PromptRefusedError if error.status in (400, 413) else PassSearchError)(
                f"the endpoint failed ({cause}). Check --endpoint, --model, --timeout and {KEY_VARIABLE}. "
                "The tree is kept, and the same command resumes."
            ) from None
        assert answer.choices
        text = self._scrubbed(answer.choices[0].text)
        tokens = (answer.usage and answer.usage.total_tokens) or len(prompt + text) // _CHARACTERS_PER_TOKEN
        with self._lock:
            self.spent += tokens - reserved
            self._limit_name = limit_name
        return Reply(text, tokens, answer.choices[0].ending)

    def _reserve(self, tokens: int) -> None:
        with self._lock:
            if tokens > 0 and self._is_closed:
                raise PassSearchError("the search has ended")
            if tokens > 0 and self.spent + tokens > self._budget:
                raise BudgetSpentError(f"the next request could pass --token-budget {self._budget}")
            self.spent += tokens

    def _scrubbed(self, text: str) -> str:
        # Local servers take any word for a key, and a short one may well stand in the code.
        return text.replace(self._key, "[key]") if len(self._key) > 8 else text


def _completions_url(url: str) -> str:
    try:
        parts = urllib.parse.urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not (is_valid and url.isascii() and url.isprintable() and " " not in url):
        raise UsageError("--endpoint is not a URL. Write it as in http://127.0.0.1:8080/v1.")
    if parts.username or parts.password:
        raise UsageError(f"--endpoint holds a user or password. Put the key in {KEY_VARIABLE}.")
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    return parts._replace(path=f"{path}/chat/completions").geturl()
