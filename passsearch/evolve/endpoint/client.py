"""Asks an OpenAI-compatible endpoint. The key is sent to it alone, and is never stored or shown."""

import http.client
import json
import os
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import dataclass
from typing import Any

from passsearch.errors import PassSearchError, UsageError

KEY_VARIABLE = "PASSSEARCH_API_KEY"
_ATTEMPTS = 5
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 120.0
_PASSING = (408, 409, 425, 429, 500, 502, 503, 504, 529)
_MAX_BYTES = 8 << 20
# Code has short tokens, so this errs towards too many.
_CHARACTERS_PER_TOKEN = 3


class BudgetSpentError(PassSearchError):
    """The next request could pass the token budget."""


class PromptRefusedError(PassSearchError):
    """The server will not take this request, perhaps for its length."""


@dataclass(frozen=True)
class Reply:
    text: str
    tokens: int
    is_cut_off: bool


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would take the source and the key to a host that the user did not name."""

    def redirect_request(self, *_: Any) -> None:
        return None


class Endpoint:
    """Threads may share it."""

    def __init__(self, url: str, model: str, budget: int, reply_tokens: int, seconds: float) -> None:
        self._url = _completions_url(url)
        self.model, self._budget, self._reply_tokens, self._seconds = model, budget, reply_tokens, seconds
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UsageError(f"{KEY_VARIABLE} holds a character that no key has.")
        self._limit_name = "max_tokens"
        self._lock, self._closed = threading.Lock(), threading.Event()
        self.spent = 0

    def close(self) -> None:
        self._closed.set()

    def ask(self, prompt: str) -> Reply:
        """A reply that is cut off is asked for once more, with twice the room."""
        first = self._ask(prompt, self._reply_tokens)
        try:
            second = self._ask(prompt, 2 * self._reply_tokens) if first.is_cut_off else None
        except PassSearchError:
            return first
        return Reply(second.text, first.tokens + second.tokens, second.is_cut_off) if second else first

    def _ask(self, prompt: str, limit: int) -> Reply:
        reserved, cause = len(prompt) // _CHARACTERS_PER_TOKEN + limit, ""
        for attempt in range(_ATTEMPTS):
            self._spend(reserved, is_reservation=True)
            pause = _FIRST_PAUSE * 2**attempt
            try:
                reply = self._post(prompt, limit)
                self._spend(reply.tokens - reserved)
                return reply
            except urllib.error.HTTPError as error:
                self._spend(-reserved)
                with error:
                    cause = f"status {error.code}: {self._scrubbed(error.read(4096).decode(errors='replace'))[:300]}"
                wait = error.headers.get("Retry-After", "")
                if error.code == 400 and "max_completion_tokens" in cause and attempt == 0:
                    self._limit_name, wait = "max_completion_tokens", "0"
                elif error.code not in _PASSING:
                    break
                pause = min(_LONGEST_PAUSE, int(wait)) if wait.isdecimal() else pause
            except urllib.error.URLError as error:
                self._spend(-reserved)
                cause = str(error.reason)
            except (OSError, http.client.HTTPException, ValueError, LookupError, TypeError, AttributeError) as error:
                # The server may have done the work, so the tokens stay spent.
                late = isinstance(error, TimeoutError)
                cause = (
                    f"no reply in {self._seconds:g} s" if late else "its answer is cut off, or is no chat completion"
                )
            if attempt + 1 == _ATTEMPTS or self._closed.wait(pause):
                break
        raise (PromptRefusedError if cause.startswith(("status 400", "status 413")) else PassSearchError)(
            f"the endpoint failed ({' '.join(cause.split())}). Check --endpoint, --model, --timeout and "
            f"{KEY_VARIABLE}. The tree is kept, and the same command resumes."
        )

    def _post(self, prompt: str, limit: int) -> Reply:
        messages = [{"role": "user", "content": prompt}]
        body = json.dumps({"model": self.model, "messages": messages, self._limit_name: limit, "stream": False})
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self._key}"} if self._key else {})
        request, end = urllib.request.Request(self._url, body.encode(), headers), time.monotonic() + self._seconds
        data = b""
        with urllib.request.build_opener(_NoRedirects).open(request, timeout=self._seconds) as response:
            while len(data) < _MAX_BYTES and (part := response.read1(1 << 16)):
                if time.monotonic() > end:
                    raise TimeoutError
                data += part
        answer = json.loads(data)
        choice = answer["choices"][0]
        text = self._scrubbed(choice["message"]["content"] or "")
        tokens = (answer.get("usage") or {}).get("total_tokens") or len(prompt + text) // _CHARACTERS_PER_TOKEN
        return Reply(text, max(0, int(tokens)), choice.get("finish_reason") == "length")

    def _spend(self, tokens: int, is_reservation: bool = False) -> None:
        with self._lock:
            if is_reservation and self.spent + tokens > self._budget:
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
