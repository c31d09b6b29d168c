"""The conformance cases over HTTP: registered, in a request of their own, streamed, and read as a prompt."""

import json

import numpy as np
import pytest

from steerscope.backends.protocol import FEATURES
from tests.conformance.cases import (
    FOLDER,
    TOLERANCE,
    check_steps,
    each_case,
    intervention,
    make_model,
    readers,
)
from tests.server.clients import Client, as_json, record
from tests.support.server import running_server

HIDDEN_SIZE = json.loads((FOLDER / "model.json").read_text())["config"]["hidden_size"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conformance")
    with running_server(make_model(folder / "model"), folder / "artifacts") as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    return Client(server.url)


def condition(case):
    # A reply names its tokens' ids only beside readings.
    anything = {"layer": 0, "vector": np.ones(HIDDEN_SIZE)}
    return {"intervention": intervention(case), "readers": readers(case) or {"any": anything}}


def ask(client, case, **options):
    settings = {"temperature": 0, "max_completion_tokens": case["steps"], "logprobs": True, "top_logprobs": 3}
    return client.chat(case["prompt"], **settings, **options)


def top_logprobs(choices):
    return [[top.logprob for top in entry.top_logprobs] for c in choices for entry in c.logprobs.content]


def test_it_says_that_it_supports_every_feature(client):
    assert client.http.get("/v1/capabilities").json()["supports"]["features"] == list(FEATURES)


@each_case()
def test_a_registered_condition(client, case):
    reply = ask(client, case, model=client.register(**condition(case)))
    found = record(reply).choices[0].readings
    assert reply.usage.prompt_tokens == len(case["ids"])
    readings = {name: found.values[name] for name in case["readers"]}
    check_steps(case["expected"], found.ids, top_logprobs(reply.choices), readings)


@each_case()
def test_a_streamed_request_with_its_own_edits(client, case):
    chunks = ask(client, case, stream=True, extra_body=as_json(**condition(case)))
    choices = [chunk.choices[0] for chunk in chunks][1:]
    tokens = [choice.steerscope for choice in choices]
    readings = {name: [token["readings"][name] for token in tokens] for name in case["readers"]}
    check_steps(case["expected"], [token["id"] for token in tokens], top_logprobs(choices), readings)


@each_case()
def test_the_lens_ends_on_the_first_step_or_refuses_an_edit_of_the_reply(client, case):
    reply = client.try_analyse("lens", prompt=case["ids"], top=3, intervention=intervention(case))
    if any(at >= len(case["ids"]) for edit in case["edits"] for at in edit.get("positions", ())):
        assert "Cannot edit position" in reply.json()["error"]["message"]
        return
    lens = reply.json()["result"]
    assert lens["ids"][-1] == case["expected"]["top_ids"][0]
    np.testing.assert_allclose(np.log(lens["probs"][-1]), case["expected"]["top_logprobs"][0], atol=TOLERANCE)


@each_case(lambda needs: "readers" in needs)
def test_reading_the_prompt(client, case):
    found = client.analyse("read", prompt=case["prompt"], **condition(case))["result"]
    assert found["ids"] == case["ids"]
    for name, values in case["expected"]["readings"].items():
        np.testing.assert_allclose(found["values"][name], values[: len(case["ids"])], atol=TOLERANCE)
