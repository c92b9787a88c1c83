"""Posts a request through OpenAI's client, which waits and tries again. Only a run with an endpoint imports this."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import httpx2
import openai

from passsearch.errors import PassSearchError
from passsearch.evolve.endpoint.answers import Answer

_RETRIES = 4
_MAX_BYTES = 8 << 20
# The client adds others from OPENAI_* variables, which are meant for another host than the user's endpoint.
_SENT_HEADERS = ("host", "accept", "content-type", "content-length", "user-agent")
_BAD_GATEWAY = 502


class RequestError(PassSearchError):
    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(f"status {status}: {cause}" if status else cause)
        self.status = status


def post(url: str, key: str, body: dict[str, Any], seconds: float, charge: Callable[[int], None]) -> Answer:
    """The answer has a choice. `charge` gets 1 before each try, and -1 after one that surely cost nothing."""
    http = _Http(key, seconds, charge)
    with openai.OpenAI(base_url=url, api_key="none", http_client=http, timeout=seconds, max_retries=_RETRIES) as client:
        try:
            answer = Answer.read(client.post(url, body=body, cast_to=httpx2.Response).content)
        except openai.APIStatusError as error:
            fault = Answer.read(error.response.content).fault
            raise RequestError((fault and fault.message) or error.response.text, error.status_code) from None
        except openai.APITimeoutError:
            raise RequestError(f"no reply in {seconds:g} s") from None
        except openai.APIConnectionError as error:
            raise RequestError(str(error.__cause__ or error)) from None
    if answer.fault:
        raise RequestError(answer.fault.message or "it answers with an error")
    return answer


class _Http(httpx2.Client):
    """Gives each answer the status that its body means, since the client goes by that alone.

    It follows no redirect, which would take the source and the key to a host that the user did not name.
    """

    def __init__(self, key: str, seconds: float, charge: Callable[[int], None]) -> None:
        super().__init__(follow_redirects=False)
        self._key, self._seconds, self._charge = key, seconds, charge

    def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        headers = {name: value for name, value in request.headers.items() if name in _SENT_HEADERS}
        request.headers = httpx2.Headers(headers | ({"authorization": f"Bearer {self._key}"} if self._key else {}))
        self._charge(1)
        end = time.monotonic() + self._seconds
        try:
            response = super().send(request, stream=True)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError):
            self._charge(-1)
            raise
        try:
            content = b"".join(_bounded(response, end))
        finally:
            response.close()
        answer, status = Answer.read(content), response.status_code
        if answer.fault or not response.is_success:
            self._charge(-1)
        if response.is_success and answer.fault:
            status = answer.fault.status or status
        elif response.is_success and not answer.choices:
            status, content = _BAD_GATEWAY, b"its answer is no chat completion: " + content
        kept = {name: value for name, value in response.headers.items() if "retry" in name}
        lasting = {"x-should-retry": "false"} if answer.fault and answer.fault.is_lasting else {}
        return httpx2.Response(status, headers=kept | lasting, content=content, request=request)


def _bounded(response: httpx2.Response, end: float) -> Iterator[bytes]:
    """The client's time-out starts anew with each byte, and gateways send spaces while they wait."""
    size = 0
    for part in response.iter_bytes():
        if time.monotonic() > end:
            raise httpx2.ReadTimeout("the answer takes too long")
        if (size := size + len(part)) > _MAX_BYTES:
            raise httpx2.ReadError(f"its answer is over {_MAX_BYTES >> 20} MiB long")
        yield part
