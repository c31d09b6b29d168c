import json
import uuid
from dataclasses import replace

import numpy as np
import openai
import pytest
from safetensors.numpy import save_file

import steerscope
from steerscope.core import CaptureSpec, Direction
from steerscope.methods.autoencoders import SparseAutoencoder
from steerscope.methods.probes import Probe
from tests.server.clients import Client, record
from tests.support.server import running_server
from tests.support.yardstick import hooked_forward


@pytest.fixture(scope="module")
def probe(model):
    prompts = [f"Take {number} coins{'?' if number % 2 else '.'}" for number in range(16)]
    return Probe.fit(model.capture(prompts, [2]), [prompt.endswith("?") for prompt in prompts])


def test_a_registered_name_steers_as_python_does_and_strength_zero_is_the_baseline(client, model, direction):
    zero, strong = (client.register(intervention=direction.steer(strength)) for strength in (0, 1))
    options = {"seed": 4, "logprobs": True}
    client.chat()  # so that both below start from the cached prompt, and round alike
    assert client.chat(model=zero, **options).choices == client.chat(**options).choices

    reply = client.chat(model=strong, temperature=0)
    expected = model.generate("Hello there", direction.steer(1), max_tokens=8, repetition_penalty=1)
    assert reply.choices[0].message.content == expected != client.text(temperature=0)
    assert (reply.model, record(reply).intervention) == (strong, direction.steer(1).digest)
    assert [(edit["layer"], edit["strength"]) for edit in record(reply).edits] == [(1, 1)]


def test_each_condition_has_its_own_name_until_it_is_deleted(client, direction, probe):
    conditions = [
        {"intervention": direction.steer(0.2)},
        {"intervention": direction.steer(0.2), "capture": CaptureSpec(layers=[1])},
        {"capture": CaptureSpec(layers=[1])},
        {"capture": CaptureSpec(layers=[1], stage="after_steering")},
        {"probes": {"question": probe}},
    ]
    names = [client.register(**condition) for condition in conditions]
    assert names == [client.register(**condition) for condition in conditions]
    assert len(set(names)) == 5
    assert client.register() == client.baseline
    assert client.openai.models.retrieve(names[2]).condition["capture"]["layers"] == [1]

    client.chat(model=names[0])
    assert client.openai.models.delete(names[0]).deleted
    with pytest.raises(openai.NotFoundError, match="model_not_found"):
        client.chat(model=names[0])


@pytest.mark.parametrize("in_memory", [False, True], ids=["folder", "url"])
def test_names_and_captures_survive_a_restart_but_not_a_change_of_weights(
    model, direction, tiny_llama, tmp_path, in_memory
):
    artifacts = f"memory://{uuid.uuid4()}" if in_memory else tmp_path
    with running_server(model, artifacts) as server:
        client = Client(server.url)
        name = client.register(intervention=direction.steer(1), capture=CaptureSpec(layers=[2]))
        before = client.chat(model=name, seed=1)
    with running_server(model, artifacts) as server:
        client = Client(server.url)
        assert client.capture(before)[2].shape == (1, 128)
        assert client.chat(model=name, seed=1).choices == before.choices
    with running_server(steerscope.load(tiny_llama, dtype="bfloat16"), artifacts) as server:
        client = Client(server.url)
        with pytest.raises(openai.NotFoundError):
            client.chat(model=name)


@pytest.mark.parametrize(
    "way",
    [
        {},
        {"stage": "after_steering"},
        {"source": "generation", "position": "all"},
        {"source": "generation", "position": "reply_mean", "stage": "after_steering"},
    ],
)
def test_a_capture_is_the_one_that_python_takes(client, model, direction, way):
    steering, spec = direction.steer(0.5), CaptureSpec(layers=[1, 2], **way)
    reply = client.chat(model=client.register(intervention=steering, capture=spec), temperature=0)

    decoding = {"max_tokens": 8, "repetition_penalty": 1} if "source" in way else {}
    expected = model.capture("Hello there", [1, 2], intervention=steering, **way, **decoding)
    found = client.capture(reply)
    assert (found.spec, found.examples[0].intervention) == (spec, steering.digest)
    assert found.examples[0].reply == expected.examples[0].reply
    assert (found.token_ids.tolist(), found.tokens) == (expected.token_ids.tolist(), expected.tokens)
    assert found.examples[0].cut_off == (True if "source" in way else None)
    for layer in (1, 2):
        np.testing.assert_allclose(found[layer], expected[layer], rtol=1e-4, atol=1e-4)


def test_a_deleted_capture_is_missing_until_it_is_taken_again(client):
    name = client.register(capture=CaptureSpec(layers=[0]))
    path = f"/v1/captures/{record(client.chat('Delete me', name)).choices[0].capture.id}"
    calls = (client.http.head, client.http.delete, client.http.head, client.http.get, client.http.delete)
    assert [call(path).status_code for call in calls] == [200, 200, 404, 404, 404]
    assert len(client.capture(client.chat("Delete me", name))) == 1


def test_probes_score_each_reply_without_storing_anything(client, model, probe):
    name = client.register(probes={"question": probe})
    stored = client.http.get("/v1/usage").json()["bytes"]
    [choice] = record(client.chat("Take 3 pears?", name)).choices
    assert choice.probe_scores["question"] == pytest.approx(
        probe.score(model.capture("Take 3 pears?", 2)), abs=1e-4
    )
    assert (choice.capture, client.http.get("/v1/usage").json()["bytes"]) == (None, stored)


@pytest.mark.parametrize("capture", [None, CaptureSpec(layers=[1, 2])], ids=["alone", "beside a capture"])
def test_a_probe_scores_the_residual_after_steering_and_says_of_which_token(client, model, probe, capture):
    prompt, ids = "Take 3 pears?", model.encode("Take 3 pears?")
    steerings = [probe.steer(strength) for strength in (-0.5, 0, 0.5)]
    names = [client.register(intervention=s, probes={"question": probe}, capture=capture) for s in steerings]
    replies = [client.chat(prompt, name) for name in names]
    choices = [record(reply).choices[0] for reply in replies]
    low, zero, high = (choice.probe_scores["question"] for choice in choices)
    assert low < zero < high

    for steering, choice in zip(steerings, choices, strict=True):
        residual = hooked_forward(model, ids, intervention=steering)[1][-1, 3]
        assert choice.probe_logits["question"] == pytest.approx(
            [residual @ probe.weights + probe.bias], abs=1e-3
        )
        assert choice.scored.model_dump() == {
            "stage": "after_steering",
            "positions": [len(ids) - 1],
            "token_ids": ids[-1:],
            "tokens": [model.label(ids[-1])],
            "cut_off": None,
        }
    if capture:
        np.testing.assert_allclose(client.capture(replies[0])[2], model.capture(prompt, 2)[2], atol=1e-4)


def test_a_probes_scores_do_not_depend_on_the_stage_that_is_captured(client, probe, direction):
    steering = probe.project_out(0.5, "prompt") + probe.steer(0.3) + direction.steer(0.5, "all")

    def scored(stage):
        spec = CaptureSpec(layers=[1, 2], position="all", source="generation", stage=stage)
        name = client.register(intervention=steering, probes={"question": probe}, capture=spec)
        return record(client.chat(model=name, seed=0)).choices[0]

    before, after = scored("before_steering"), scored("after_steering")
    assert before.probe_logits["question"] == pytest.approx(after.probe_logits["question"], abs=1e-3)
    assert before.scored == after.scored and after.scored.cut_off


def test_what_does_not_fit_is_refused_when_it_is_registered(client, model, direction, probe):
    stranger = direction.transferred(replace(model.identity, fingerprint="0" * 64))
    refused = {
        "another model": {"intervention": stranger.steer(1)},
        "wrong width": {"intervention": Direction({1: [1, 2]}).steer(1)},
        "no layer 3": {"capture": CaptureSpec(layers=[3])},
        "Add layer 2": {"capture": CaptureSpec(layers=[1]), "probes": {"question": probe}},
        "Replay with": {"capture": CaptureSpec(layers=[1], source="replay")},
        "--sae": {"features": [{"feature": 1, "strength": 1}]},
    }
    for message, condition in refused.items():
        answer = client.try_register(**condition)
        assert answer.status_code == 400 and message in answer.json()["error"]["message"]
    assert client.http.post("/v1/models", json={"direction": "cheer.gguf"}).status_code == 400
    assert not client.http.get("/v1/capabilities").json()["supports"]["sae_features"]


def test_a_capture_over_the_limit_is_refused_before_it_is_taken(client, monkeypatch):
    monkeypatch.setattr("steerscope.server.completion.MAX_CAPTURE_BYTES", 40 * 128 * 4)
    name = client.register(capture=CaptureSpec(layers=[1], source="generation"))
    with pytest.raises(openai.BadRequestError, match="capture_too_large"):
        client.chat(model=name, max_completion_tokens=40)
    assert client.chat(model=name, max_completion_tokens=None, temperature=0).usage.total_tokens == 40


def test_with_a_dictionary_features_steer_and_are_listed(model, tmp_path):
    random = np.random.default_rng(0)
    shapes = {"W_enc": (128, 32), "b_enc": 32, "W_dec": (32, 128), "b_dec": 128}
    weights = {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    save_file(weights, tmp_path / "sae_weights.safetensors")
    (tmp_path / "cfg.json").write_text(json.dumps({"hook_name": "blocks.1.hook_resid_post"}))
    feature = SparseAutoencoder.load(tmp_path).direction(7).transferred(model.identity)

    with running_server(model, tmp_path / "artifacts", sae=str(tmp_path)) as server:
        client = Client(server.url)
        assert client.http.get("/v1/capabilities").json()["supports"]["sae_features"]
        by_number = client.register(features=[{"feature": 7, "strength": 2}])
        assert by_number == client.register(intervention=feature.steer(2))
        listed = record(client.chat(model=client.register(top_features=2))).choices[0].top_features
        name = client.register(features=[{"feature": 7, "strength": 2}], top_features=2)
        steered = record(client.chat(model=name)).choices[0].top_features

    expected = [features for _, features in model.top_features("Hello there", tmp_path, 2)]
    assert len(listed) == len(expected) + 8
    np.testing.assert_allclose(listed[: len(expected)], expected, rtol=1e-3)
    after = model.capture("Hello there", 1, intervention=feature.steer(2), stage="after_steering")
    [strongest] = SparseAutoencoder.load(tmp_path).top_features(after, 2)
    np.testing.assert_allclose(steered[len(expected) - 1], strongest, rtol=1e-3)
