"""A full disk and a full quota are named before any work is done, and cost nothing."""

import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import patch

import openai
import pytest
from fsspec.implementations.local import LocalFileSystem

from steerscope.core import CaptureSpec
from steerscope.server.keys import KeyRing
from tests.server.clients import Client, before_each_pass, paused, record
from tests.support.server import running_server, wait_for

EVERY_TOKEN = CaptureSpec(layers=[0, 1, 2], position="all", source="generation")


@pytest.fixture
def keys(tmp_path):
    return KeyRing(str(tmp_path / "keys.json"))


@pytest.fixture
def served(model, tmp_path, keys):
    secret = keys.add("ada")
    with running_server(model, tmp_path / "artifacts", keys=tmp_path / "keys.json") as server:
        yield server, Client(server.url, secret)


@contextmanager
def no_work():
    passes = []
    with before_each_pass(passes.append):
        yield
    assert not passes


def failing_writes(code):
    return patch.object(LocalFileSystem, "pipe_file", side_effect=OSError(code, os.strerror(code)))


def usage(client):
    return client.http.get("/v1/usage").json()


def test_a_full_disk_is_named_at_once_and_by_health(served, model, tmp_path):
    _, client = served
    name = client.register(capture=CaptureSpec(layers=[1]))
    full = shutil.disk_usage(tmp_path)._replace(free=0)
    with patch("shutil.disk_usage", return_value=full), failing_writes(errno.ENOSPC), no_work():
        with pytest.raises(openai.APIStatusError, match="No space left") as refusal:
            client.chat(model=name)
        assert (refusal.value.status_code, refusal.value.code) == (507, "insufficient_storage")
        health = client.http.get("/health")
        assert health.status_code == 503 and "No space left" in health.text
        assert client.try_register(capture=EVERY_TOKEN).status_code == 507
    assert str(tmp_path) not in refusal.value.message + health.text
    assert usage(client)["tokens"] == 0
    assert client.http.get("/health").is_success and len(client.capture(client.chat(model=name))) == 1


def test_a_write_that_fails_without_warning_is_free_and_the_next_is_refused_early(served, model):
    _, client = served
    name = client.register(capture=CaptureSpec(layers=[1]))
    with failing_writes(errno.EROFS):
        with pytest.raises(openai.APIStatusError, match="Read-only"):
            client.chat(model=name)
        with no_work(), pytest.raises(openai.APIStatusError, match="Read-only"):
            client.chat(model=name)
        assert client.http.get("/health").status_code == 503
    assert usage(client)["tokens"] == 0
    assert client.chat(model=name).choices and client.http.get("/health").is_success


def test_a_reply_whose_bill_cannot_be_written_is_delivered_and_billed_with_the_next(served, model, tmp_path):
    _, client = served
    with failing_writes(errno.ENOSPC):
        first = client.chat()
        with no_work(), pytest.raises(openai.APIStatusError, match="No space left"):
            client.chat()
    total = first.usage.total_tokens + client.chat().usage.total_tokens
    [bill] = (tmp_path / "artifacts/owners/ada/tokens").iterdir()
    assert bill.name.endswith(f"-{total}")


@pytest.mark.parametrize("stream", [False, True])
def test_a_capture_too_large_for_the_quota_is_refused_before_any_work_or_charge(served, keys, model, stream):
    _, client = served
    name = client.register(capture=EVERY_TOKEN)
    keys.update("ada", storage_quota=100_000)
    with no_work(), pytest.raises(openai.RateLimitError, match="of its 100,000 bytes"):
        list(client.chat(model=name, max_completion_tokens=30, n=2, stream=stream))
    assert usage(client)["tokens"] == 0


def test_without_a_length_the_reply_is_cut_to_what_can_be_stored(served, keys, model):
    _, client = served
    name = client.register(capture=EVERY_TOKEN)
    keys.update("ada", storage_quota=100_000)
    reply = client.chat(model=name, max_completion_tokens=None, logit_bias=dict.fromkeys(model.end_ids, -100))
    assert reply.choices[0].finish_reason == "length" and client.capture(reply).examples[0].cut_off
    assert 90_000 < usage(client)["bytes"] <= 100_000


@pytest.mark.parametrize("position", ["last_prompt_token", "reply_mean", (0, 1, -1)])
def test_requests_at_once_cannot_overfill_the_quota(served, keys, model, position):
    server, client = served
    name = client.register(capture=CaptureSpec(layers=[0, 2], position=position, source="generation"))
    prompt = '"語\\' * 40
    size = record(client.chat(prompt, name, seed=0)).choices[0].capture.bytes
    keys.update("ada", storage_quota=usage(client)["bytes"] + 2 * size - 1)
    with ThreadPoolExecutor() as pool:
        with paused():
            admitted = pool.submit(client.chat, prompt, name, seed=1)
            wait_for(lambda: server.service.batcher.open_rows)
            with pytest.raises(openai.RateLimitError, match="in progress"):
                client.chat(prompt, name, timeout=10)
        assert admitted.result().choices
