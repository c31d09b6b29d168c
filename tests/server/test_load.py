"""Many clients at once, and clients that leave."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import openai
import pytest

from steerscope.core import CaptureSpec, Row
from tests.server.clients import Client, before_each_pass, paused, record
from tests.support.server import running_server, wait_for


@contextmanager
def counted_passes():
    """The number of tokens in each forward pass."""
    passes = []
    with before_each_pass(passes.append):
        yield passes


def test_400_requests_at_once_are_batched_and_each_gets_the_reply_it_would_get_alone(
    server, client, model, direction
):
    steerings = [direction.steer(strength) for strength in (-1, 0, 0.5, 1)] + [direction.project_out()]
    names = [client.register(intervention=s, capture=CaptureSpec(layers=[1])) for s in steerings]
    asked = [(f"Question {n % 8}" + " and more" * (n % 8), n % 5, n) for n in range(400)]

    async def survey():
        async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0) as many:
            return await asyncio.gather(
                *(
                    many.chat.completions.create(
                        model=names[k],
                        messages=[{"role": "user", "content": prompt}],
                        seed=seed,
                        max_tokens=4,
                    )
                    for prompt, k, seed in asked
                )
            )

    with ThreadPoolExecutor() as pool, counted_passes() as passes:
        with paused():
            pending = pool.submit(asyncio.run, survey())
            wait_for(lambda: server.service.batcher.open_rows == 400)
        replies = pending.result()

    assert len(passes) < 30
    assert sum(passes) < sum(reply.usage.total_tokens for reply in replies) / 3  # prefills were shared
    for reply, (prompt, k, seed) in zip(replies, asked, strict=True):
        row = Row(model.encode(prompt), steerings[k], 4, temperature=1, seed=seed, repetition_penalty=1)
        assert reply.choices[0].message.content == model.complete([row])[0].text
        assert (record(reply).seed, record(reply).intervention) == (seed, steerings[k].digest)
    for reply, (prompt, k, _) in zip(replies[:40], asked, strict=False):
        [example] = client.capture(reply).examples
        assert (json.loads(example.prompt)[0]["content"], example.intervention) == (
            prompt,
            steerings[k].digest,
        )


@pytest.mark.parametrize("stream", [False, True])
def test_overload_gets_429_with_retry_after_and_then_passes(model, tmp_path, stream):
    with running_server(model, tmp_path, max_queued=3) as server, ThreadPoolExecutor() as pool:
        client = Client(server.url)
        with paused():
            admitted = pool.submit(client.chat, n=3)
            wait_for(lambda: server.service.batcher.open_rows == 3)
            with pytest.raises(openai.RateLimitError) as refusal:
                client.chat(stream=stream)
        assert int(refusal.value.response.headers["Retry-After"]) > 0
        assert len(admitted.result().choices) == 3
        assert client.chat().choices


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_stops_costing_compute(server, client, model, stream):
    endless = {"logit_bias": dict.fromkeys(model.end_ids, -100), "stream": stream}
    body = json.dumps({"model": client.baseline, "messages": [{"role": "user", "content": "Go"}], **endless})
    head = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)) as connection:
        with counted_passes() as passes:
            connection.sendall(f"POST /v1/chat/completions HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
            wait_for(lambda: len(passes) > 3)
        with paused():
            assert server.service.batcher.open_rows == 1
            connection.close()
            wait_for(lambda: server.service.batcher.open_rows == 0)

    client.chat("Stay", max_completion_tokens=2)
    with counted_passes() as passes:
        client.chat("Stay", max_completion_tokens=5)
    assert passes == [1] * 5


def test_a_failing_model_fails_its_requests_without_logging_them_and_recovers(client, model, caplog):
    prompt = "my private " + "prompt"

    def fail(*_):
        raise MemoryError(prompt)

    with before_each_pass(fail):
        for _ in range(3):
            with pytest.raises(openai.InternalServerError, match="MemoryError"):
                client.chat(prompt)
        assert client.http.get("/health").status_code == 503
    assert client.chat().choices and client.http.get("/health").is_success
    assert "MemoryError" in caplog.text and prompt not in caplog.text


def test_metrics_count_requests_and_tokens(model, tmp_path):
    with running_server(model, tmp_path) as server:
        client = Client(server.url)
        replica = record(client.chat(n=2, seed=0)).replica
        lines = client.http.get("/metrics").text.splitlines()
    assert (
        f'steerscope_requests_total{{replica="{replica}",route="/v1/chat/completions",status="200"}} 1.0'
        in lines
    )
    assert f'steerscope_tokens_total{{kind="completion",replica="{replica}"}} 16.0' in lines
