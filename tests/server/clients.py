"""The official OpenAI client, with the few calls that Steerscope adds."""

import threading
from contextlib import contextmanager
from unittest.mock import patch

import httpx
import numpy as np
import openai

from steerscope.backends.packed.runner import PackedRunner
from steerscope.core import Capture, Direction
from steerscope.protocol import Condition, ReplyRecord

SENT = {"intervention", "readers"}


class Client:
    def __init__(self, url, key="unused", retries=0):
        self.openai = openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=retries)
        self.http = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=60)
        self.baseline = self.http.get("/v1/capabilities").json().get("baseline", "unknown")

    def try_register(self, **condition):
        return self.http.post("/v1/models", json=Condition(**condition).model_dump(mode="json"))

    def register(self, **condition):
        return self.try_register(**condition).raise_for_status().json()["id"]

    def chat(self, prompt="Hello there", model=None, **options):
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        options = {"max_completion_tokens": 8} | options
        return self.openai.chat.completions.create(model=model or self.baseline, messages=messages, **options)

    def text(self, *arguments, **options):
        return self.chat(*arguments, **options).choices[0].message.content

    def analyse(self, endpoint, **body):
        reply = self.try_analyse(endpoint, **body)
        assert reply.is_success, reply.text
        return reply.json()

    def try_analyse(self, endpoint, **body):
        return self.http.post(
            f"/v1/{endpoint}", json=body | as_json(**{k: body[k] for k in SENT & body.keys()})
        )

    def capture(self, reply, choice=0):
        reference = record(reply).choices[choice].capture
        return Capture.from_bytes(self.http.get(f"/v1/captures/{reference.id}").raise_for_status().content)

    def listed(self, kind):
        return [item["id"] for item in self.http.get(f"/v1/{kind}").json()["data"]]


def as_json(**fields):
    """An `intervention` or `readers`, as a request's body holds them."""
    return Condition(**fields).model_dump(mode="json", include=set(fields))


def record(reply):
    return ReplyRecord.model_validate(reply.steerscope)


def random_direction(model, layer=1):
    vector = np.random.default_rng(0).normal(size=model.identity.hidden_size)
    norms = model.capture("Hello there", layer).norms
    return Direction({layer: vector}, model=model.identity).norm_matched(norms)


@contextmanager
def before_each_pass(callback):
    """Gives it the pass's number of tokens. A torch hook would send the work to the plain back end."""
    run = PackedRunner.run

    def watched(runner):
        callback(runner.queued_tokens)
        return run(runner)

    with patch.object(PackedRunner, "run", watched):
        yield


@contextmanager
def paused():
    """Holds the model in the middle of its next step, so that requests pile up behind it."""
    go_on = threading.Event()

    def hold(*_):
        assert go_on.wait(60)

    with before_each_pass(hold):
        try:
            yield
        finally:
            go_on.set()
