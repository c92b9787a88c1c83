import time

import pytest

from passsearch.errors import PassSearchError, UsageError
from passsearch.evolve.endpoint import client as endpoint
from passsearch.evolve.endpoint.client import BudgetSpentError, Endpoint
from tests.evolve.server import completion, serving

KEY = "key-for-this-test-only"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(endpoint, "_FIRST_PAUSE", 0.001)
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


@pytest.mark.parametrize(
    "trouble",
    [(503, {}, "busy"), (200, {"Content-Length": 999}, '{"choices": ['), (200, {}, '{"choices": []}'), late],
    ids=["busy", "cut-off", "empty", "late"],
)
def test_passing_trouble_is_tried_again(trouble):
    with script(trouble, completion("fine")) as (url, requests):
        assert client(url, seconds=0.5).ask("hello").text == "fine"
    assert [(r["path"], r["authorization"], r["model"]) for r in requests] == 2 * [
        ("/v1/chat/completions", f"Bearer {KEY}", "small")
    ]


def test_a_rate_limit_is_waited_out_and_costs_no_tokens():
    with script((429, {"Retry-After": 1}, "slow down"), completion("fine", tokens=40)) as (url, _):
        server, started = client(url), time.monotonic()
        assert server.ask("hello").text == "fine"
    assert time.monotonic() - started >= 1 and server.spent == 40


def test_a_reply_that_is_cut_off_gets_twice_the_room_once():
    with script(completion("par", "length")) as (url, requests):
        reply = client(url).ask("hello")
    assert [request["max_tokens"] for request in requests] == [100, 200] and reply.is_cut_off and reply.tokens == 200


def test_the_limit_takes_the_name_that_the_server_asks_for():
    with script((400, {}, "use max_completion_tokens"), completion("fine")) as (url, requests):
        client(url).ask("hello")
    assert requests[1]["max_completion_tokens"] == 100 and "max_tokens" not in requests[1]


def test_no_request_is_sent_that_could_pass_the_budget():
    with script(completion("fine", tokens=90)) as (url, requests), pytest.raises(BudgetSpentError):
        server = client(url, budget=250)
        for _ in range(3):
            server.ask("hello")
    assert len(requests) == 2 and server.spent == 180


@pytest.mark.parametrize(("status", "count"), [(401, 1), (302, 1), (500, 5)])
def test_a_lasting_failure_is_one_message_without_the_key(status, count):
    with (
        script((status, {"Location": "/elsewhere"}, f"bad key {KEY}")) as (url, requests),
        pytest.raises(PassSearchError) as failure,
    ):
        client(url).ask("hello")
    assert f"status {status}: bad key [key]" in str(failure.value) and len(requests) == count


@pytest.mark.parametrize("url", ["127.0.0.1:8080", "file:///v1", "http://127.0.0.1:x", "http://me:word@127.0.0.1"])
def test_a_bad_url_is_wrong_usage(url):
    with pytest.raises(UsageError, match="--endpoint"):
        client(url)
