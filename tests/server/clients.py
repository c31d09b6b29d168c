"""The official OpenAI client, with the few calls that Steerscope adds."""

import threading
from contextlib import contextmanager

import httpx
import numpy as np
import openai

from steerscope.core import Capture, Direction
from steerscope.protocol import Condition, Record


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

    def capture(self, reply, choice=0):
        reference = record(reply).choices[choice].capture
        return Capture.from_bytes(self.http.get(f"/v1/captures/{reference.id}").raise_for_status().content)

    def listed(self, kind):
        return [item["id"] for item in self.http.get(f"/v1/{kind}").json()["data"]]


def record(reply):
    return Record.model_validate(reply.steerscope)


def random_direction(model, layer=1):
    vector = np.random.default_rng(0).normal(size=model.identity.hidden_size)
    norms = model.capture("Hello there", layer).norms
    return Direction({layer: vector}, model=model.identity).norm_matched(norms)


@contextmanager
def paused(model):
    """Holds the model in the middle of its next step, so that requests pile up behind it."""
    go_on = threading.Event()

    def hold(*_):
        assert go_on.wait(60)

    with model.network.get_input_embeddings().register_forward_hook(hold):
        try:
            yield
        finally:
            go_on.set()
