import email.utils
import json
import socket
import subprocess
import sys
import time

import pytest

from passsearch.errors import PassSearchError, UsageError
from passsearch.evolve.endpoint.client import BudgetSpentError, Endpoint, PromptRefusedError
from tests.evolve.server import completion, serving

KEY = "key-for-this-test-only"
AT_ONCE = {"Retry-After-Ms": 1}


@pytest.fixture(autouse=True)
def with_a_key(monkeypatch):
    monkeypatch.setenv("PASSSEARCH_API_KEY", KEY)


def script(*answers):
    remaining = list(answers)

    def answer(body):
        step = remaining.pop(0) if len(remaining) > 1 else remaining[0]
        return step() if callable(step) else step

    return serving(answer)


def client(url, budget=10_000, seconds=5):
    return Endpoint(url, "small", budget, 100, seconds)


def late():
    time.sleep(1)
    return completion("too late")


def endless_spaces():
    return 200, {}, (time.sleep(0.05) or " " for _ in range(1000))


def fault(status, message, **fields):
    return status, AT_ONCE, json.dumps({"error": {"message": message, **fields}})


@pytest.mark.parametrize(
    ("trouble", "cost"),
    [
        pytest.param((503, AT_ONCE, "busy"), 0, id="busy"),
        pytest.param(fault(200, "the provider is down", code=502), 0, id="gateway"),
        pytest.param((200, {"Content-Length": 999}, '{"choices": ['), 101, id="cut-off"),
        pytest.param((200, AT_ONCE, '{"choices": []}'), 101, id="empty"),
        pytest.param(late, 101, id="late"),
        pytest.param(endless_spaces, 101, id="endless"),
    ],
)
def test_passing_trouble_is_tried_again_and_costs_only_if_the_server_may_have_worked(trouble, cost):
    with script(trouble, completion("fine", tokens=40)) as (url, requests):
        server = client(url + "?api-version=1", seconds=0.5)
        assert server.ask("hello").text == "fine" and server.spent == 40 + cost
    assert [(r["path"], r["headers"]["Authorization"], r["model"]) for r in requests] == 2 * [
        ("/v1/chat/completions?api-version=1", f"Bearer {KEY}", "small")
    ]


def test_what_is_set_for_openai_does_not_reach_another_endpoint(monkeypatch):
    monkeypatch.delenv("PASSSEARCH_API_KEY")
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private")
    with script(completion("fine")) as (url, requests):
        client(url).ask("hello")
    assert "private" not in str(requests[0]["headers"]) and "Authorization" not in requests[0]["headers"]


def test_content_may_come_in_chunks():
    chunks = [{"type": "thinking", "thinking": [{"text": "hm"}]}, {"type": "text", "text": "a"}, {"text": "b"}, "c"]
    with script(completion(chunks)) as (url, _):
        assert client(url).ask("hello").text == "abc"


def test_a_filtered_reply_is_not_complete_and_is_not_asked_for_again():
    with script(completion("half of", "content_filter")) as (url, requests):
        assert client(url).ask("hello").ending == "refused" and len(requests) == 1


@pytest.mark.parametrize("is_date", [False, True])
def test_a_rate_limit_is_waited_out_and_costs_no_tokens(is_date):
    times = []

    def limited():
        times.append(time.time())
        return 429, {"Retry-After": email.utils.formatdate(times[0] + 2, usegmt=True) if is_date else 1}, "slow down"

    with script(limited, lambda: times.append(time.time()) or completion("fine", tokens=40)) as (url, _):
        server = client(url)
        assert server.ask("hello").text == "fine"
    assert times[1] - times[0] >= 1 and server.spent == 40


def test_a_reply_that_is_cut_off_gets_twice_the_room_once():
    with script(completion("par", "length")) as (url, requests):
        reply = client(url).ask("hello")
    assert [request["max_tokens"] for request in requests] == [100, 200]
    assert (reply.ending, reply.tokens) == ("cut-off", 200)


def test_the_limit_takes_the_name_that_the_server_asks_for():
    with script(fault(429, "wait"), fault(400, "use max_completion_tokens"), completion("fine")) as (url, requests):
        server = client(url)
        assert server.ask("hello").text == server.ask("again").text == "fine"
    limits = [(request.get("max_tokens"), request.get("max_completion_tokens")) for request in requests]
    assert limits == [(100, None), (100, None), (None, 100), (None, 100)]


def test_a_prompt_that_is_too_long_under_either_name_is_refused():
    too_long = fault(400, "'max_tokens' or 'max_completion_tokens' is too large")
    with script(too_long) as (url, requests), pytest.raises(PromptRefusedError, match="too large"):
        client(url).ask("hello")
    assert len(requests) == 2


@pytest.mark.parametrize(
    "answer",
    [
        fault(429, "no credit", type="insufficient_quota", code="insufficient_quota"),
        (429, {"Retry-After": 86400}, "no credit"),
        fault(200, "no credit", code=402),
        fault(200, "no credit", code="billing"),
        (200, {}, '{"error": "no credit"}'),
        (200, {}, '{"choices": [{"finish_reason": "error", "error": {"message": "no credit"}}]}'),
    ],
)
def test_what_waiting_cannot_mend_is_told_at_once_and_costs_nothing(answer):
    with script(answer) as (url, requests), pytest.raises(PassSearchError, match="no credit"):
        (server := client(url)).ask("hello")
    assert len(requests) == 1 and server.spent == 0


def test_a_server_that_is_not_there_costs_nothing(monkeypatch):
    monkeypatch.setattr("passsearch.evolve.endpoint.transport._RETRIES", 1)
    with socket.socket() as deaf, pytest.raises(PassSearchError, match="refused"):
        deaf.bind(("127.0.0.1", 0))
        (server := client(f"http://127.0.0.1:{deaf.getsockname()[1]}")).ask("hello")
    assert server.spent == 0


def test_a_retry_is_not_sent_past_the_budget():
    with script((200, AT_ONCE, "garbled")) as (url, requests), pytest.raises(BudgetSpentError):
        client(url, budget=250).ask("hello")
    assert len(requests) == 2


def test_the_command_loads_no_client_until_it_asks():
    code = "import sys, passsearch.cli.tuning.evolve; print({'openai', 'httpx2'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_no_request_is_sent_that_could_pass_the_budget():
    with script(completion("fine", tokens=90)) as (url, requests), pytest.raises(BudgetSpentError):
        server = client(url, budget=250)
        for _ in range(3):
            server.ask("hello")
    assert len(requests) == 2 and server.spent == 180


@pytest.mark.parametrize(("status", "count"), [(401, 1), (302, 1), (500, 5)])
def test_a_lasting_failure_is_one_message_without_the_key(status, count):
    with (
        script((status, {"Location": "/elsewhere", **AT_ONCE}, f"bad key {KEY}")) as (url, requests),
        pytest.raises(PassSearchError) as failure,
    ):
        client(url).ask("hello")
    assert f"status {status}: bad key [key]" in str(failure.value) and len(requests) == count


@pytest.mark.parametrize("url", ["127.0.0.1:8080", "file:///v1", "http://127.0.0.1:x", "http://me:word@127.0.0.1"])
def test_a_bad_url_is_wrong_usage(url):
    with pytest.raises(UsageError, match="--endpoint"):
        client(url)
