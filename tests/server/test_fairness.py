"""One key cannot stall another, or get work done for nothing. bench/fairness.py has the timings."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import openai
import pytest

from steerscope.server.keys import KeyRing
from tests.server.clients import Client, before_each_pass, paused
from tests.support.server import running_server, wait_for

LONG = "~" * 1000
LONG_TRACE = {"clean": [5] + [7] * 99, "corrupt": [6] + [7] * 99, "answer": 8}


@pytest.fixture
def secrets(tmp_path):
    return [KeyRing(str(tmp_path / "keys.json")).add(name) for name in ("heavy", "light")]


@pytest.fixture
def server(model, tmp_path, secrets):
    assert model.engine.packs
    with running_server(model, tmp_path / "artifacts", keys=tmp_path / "keys.json") as server:
        yield server


@contextmanager
def passes_held_at_the_first():
    """Yields the tokens of each pass begun so far, and the event that lets the first one end."""
    passes, go_on = [], threading.Event()

    def hold(tokens):
        passes.append(tokens)
        assert go_on.wait(60)

    with before_each_pass(hold):
        try:
            yield passes, go_on
        finally:
            go_on.set()


def test_a_short_request_is_served_between_the_chunks_of_another_keys_long_prompt(server, secrets, model):
    heavy, light = (Client(server.url, secret) for secret in secrets)
    with ThreadPoolExecutor() as pool, passes_held_at_the_first() as (passes, go_on):
        long = pool.submit(heavy.chat, LONG, max_completion_tokens=1)
        wait_for(lambda: passes)
        short = pool.submit(light.chat, seed=0)
        wait_for(lambda: server.service.batcher.open_rows == 2)
        go_on.set()
        long_prompt, short_prompt = (reply.result().usage.prompt_tokens for reply in (long, short))
    assert passes[0] < long_prompt / 3
    assert passes[1:9] == [short_prompt, *[1] * 7]


def test_a_flood_that_fills_the_queue_is_refused_and_another_key_is_not(server, secrets, model):
    heavy, light = (Client(server.url, secret) for secret in secrets)
    with ThreadPoolExecutor(10) as pool:
        with paused():
            flood = [pool.submit(heavy.chat, n=128, max_completion_tokens=2) for _ in range(8)]
            wait_for(lambda: server.service.batcher.open_rows == 1024)
            with pytest.raises(openai.RateLimitError, match="overloaded"):
                heavy.chat()
            short = [pool.submit(light.chat) for _ in range(2)]
            wait_for(lambda: server.service.batcher.open_rows == 1026 or any(ask.done() for ask in short))
        assert [len(reply.result().choices) for reply in short + flood] == [1] * 2 + [128] * 8


@pytest.mark.parametrize("stream", [False, True])
def test_an_abandoned_prompt_stops_and_is_charged_for_what_was_read(server, secrets, model, stream):
    heavy = Client(server.url, secrets[0])
    body = json.dumps(
        {"model": heavy.baseline, "messages": [{"role": "user", "content": LONG}], "stream": stream}
    )
    head = f"Host: localhost\r\nAuthorization: Bearer {secrets[0]}\r\nContent-Type: application/json"
    with passes_held_at_the_first() as (passes, go_on):
        with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)) as connection:
            request = (
                f"POST /v1/chat/completions HTTP/1.1\r\n{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}"
            )
            connection.sendall(request.encode())
            wait_for(lambda: passes)
        wait_for(lambda: server.service.batcher.open_rows == 0)
        go_on.set()
        charged = wait_for(lambda: heavy.http.get("/v1/usage").json()["tokens"], timeout=10)
    assert charged == sum(passes) < len(LONG) / 3


def test_chats_and_analyses_are_served_between_the_slices_of_another_keys_trace(server, secrets, model):
    heavy, light = (Client(server.url, secret) for secret in secrets)
    with ThreadPoolExecutor() as pool, passes_held_at_the_first() as (passes, go_on):
        trace = pool.submit(heavy.analyse, "trace", **LONG_TRACE)
        wait_for(lambda: passes)
        short = [pool.submit(light.chat), pool.submit(light.analyse, "lens", prompt="Hi", position="all")]
        wait_for(lambda: server.service.batcher.open_rows == 3)
        go_on.set()
        assert all(ask.result() for ask in short)
        meanwhile = sum(passes)
        cost = trace.result()["usage"]["total_tokens"]
    assert meanwhile < cost / 2 and max(passes) <= 2 * server.service.capabilities.limits.trace_tokens


def test_an_abandoned_trace_stops_and_is_charged_for_what_was_computed(server, secrets, model):
    heavy = Client(server.url, secrets[0])
    with passes_held_at_the_first() as (passes, go_on):
        with pytest.raises(httpx.ReadTimeout):
            heavy.http.post("/v1/trace", json=LONG_TRACE, timeout=0.5)
        wait_for(lambda: passes and server.service.batcher.open_rows == 0)
        go_on.set()
        charged = wait_for(lambda: heavy.http.get("/v1/usage").json()["tokens"], timeout=10)
        assert sum(passes) <= charged == 3 * len(LONG_TRACE["clean"])


def test_one_keys_prompt_is_not_in_anothers_prefix_cache(server, secrets, model):
    heavy, light = (Client(server.url, secret) for secret in secrets)
    with passes_held_at_the_first() as (passes, go_on):
        go_on.set()
        replies = [client.chat(max_completion_tokens=1) for client in (heavy, light, heavy)]
    assert passes == [replies[0].usage.prompt_tokens] * 2 + [1]
