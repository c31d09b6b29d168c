"""Readers in chats, and `/v1/read`, `/v1/lens` and `/v1/trace`: they give what Python gives."""

import json

import numpy as np
import openai
import pytest
from safetensors.numpy import save_file

import steerscope as ss
from steerscope.protocol import Condition
from steerscope.server.analysis import Analysis
from steerscope.server.analysis_requests import TraceRequest
from steerscope.server.keys import LOCAL, KeyRing
from tests.server.clients import Client, as_json, before_each_pass, record
from tests.support.server import running_server

PROMPT = "Hello there"
TRACE = {"clean": [5, 6, 7, 8, 9], "corrupt": [5, 6, 10, 8, 9], "answer": 11}


@pytest.fixture(scope="module")
def probe(model):
    prompts = [f"Take {number}{'?.'[number % 2]}" for number in range(24)]
    return ss.Probe.fit(model.capture(prompts, 1), [prompt.endswith("?") for prompt in prompts])


def write_dictionary(folder, **config):
    random, shapes = (
        np.random.default_rng(0),
        {"W_enc": (128, 8), "b_enc": 8, "W_dec": (8, 128), "b_dec": 128},
    )
    weights = {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    save_file(weights, folder / "sae_weights.safetensors")
    (folder / "cfg.json").write_text(json.dumps({"hook_name": "blocks.1.hook_resid_post"} | config))
    return ss.SparseAutoencoder.load(folder)


def assert_same(found, expected):
    expected = expected.to_dict()
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        if name in ("probs", "tracked_probs", "effects", "clean", "corrupt"):
            np.testing.assert_allclose(found[name], value, atol=1e-4)
        else:
            assert found[name] == value, name


@pytest.mark.parametrize("config", [{}, {"architecture": "topk", "k": 3}])
def test_probes_directions_and_features_are_read_at_each_token(model, direction, probe, tmp_path, config):
    dictionary, steer = write_dictionary(tmp_path, **config), direction.steer(0.5, when=probe.above(0.1))
    given = {"probe": probe, "direction": direction}
    own = given | {f"f{n}": dictionary.feature(n) for n in range(8)}
    sent = given | {f"f{n}": {"feature": n} for n in range(8)}
    with running_server(model, tmp_path / "artifacts", sae=str(tmp_path)) as server:
        client = Client(server.url)
        name = client.register(intervention=steer, readers=sent)
        choices = record(client.chat(PROMPT, name, n=2, seed=0)).choices
        prompt = client.analyse("read", model=name, prompt=[{"role": "user", "content": PROMPT}])["result"]
    for choice in choices:
        row = ss.Row(model.encode(PROMPT), steer, 8, 1, seed=choice.seed, loop_guard=False, readers=own)
        [expected] = model.complete([row])
        assert choice.readings.ids == expected.ids
        for reader, values in expected.readings.items():
            np.testing.assert_allclose(choice.readings.values[reader], values, atol=1e-3)
    expected = model.read(PROMPT, own, steer)
    assert prompt["tokens"] == expected.tokens and any(any(prompt["values"][f"f{n}"]) for n in range(8))
    for reader, values in expected.values.items():
        np.testing.assert_allclose(prompt["values"][reader], values, atol=1e-3)


def test_a_requests_own_edits_follow_its_models_and_change_the_name(client, model, direction):
    first, second = direction.steer(2), direction.clamp(high=0.0)
    named = client.register(intervention=first)
    reply = client.chat(model=named, temperature=0, extra_body=as_json(intervention=second))
    assert reply.choices[0].message.content == model.generate(PROMPT, first + second, max_tokens=8)
    assert record(reply).intervention == (first + second).digest
    assert reply.model == client.register(intervention=first + second) != named


def test_readers_are_part_of_a_name(client, direction, probe):
    names = [client.register(readers=r) for r in ({"a": probe}, {"b": probe}, {"a": direction}, {"a": probe})]
    assert len(set(names)) == 3 and names[0] == names[3]
    stored = client.http.get(f"/v1/models/{names[0]}").json()["condition"]
    assert client.http.post("/v1/models", json=stored).json()["id"] == names[0]


def test_a_patch_from_a_downloaded_capture_is_applied(client, model):
    spec = ss.CaptureSpec(layers=[1], position="all", point="mlp")
    patch = client.capture(client.chat("Goodbye now", client.register(capture=spec))).patch([-3, -1])
    patched = client.text(model=client.register(intervention=patch), temperature=0)
    assert patched == model.generate(PROMPT, patch, max_tokens=8) != client.text(temperature=0)


@pytest.mark.parametrize("position", ["all", -2, [0, -1]])
def test_the_lens_is_pythons(client, model, direction, position):
    options = {"position": position, "track": ["a", 17], "top": 3}
    steer = direction.steer(1, [0, -2])
    reply = client.analyse("lens", prompt=PROMPT, raw=True, intervention=steer, **options)
    assert_same(reply["result"], model.lens(PROMPT, steer, raw=True, **options))
    assert reply["steerscope"]["intervention"] == steer.digest


def test_a_tuned_lens_is_served_from_its_file(model, tmp_path):
    tuned = ss.tuned_lens_for(model)
    tuned.save(tmp_path / "tuned.lens")
    with running_server(model, tmp_path / "artifacts", tuned_lens=str(tmp_path / "tuned.lens")) as server:
        found = Client(server.url).analyse("lens", prompt=PROMPT, lens="tuned")
        assert server.service.capabilities.supports.lenses == ["logit", "tuned"]
    assert_same(found["result"], model.lens(PROMPT, tuned=tuned))


@pytest.mark.parametrize("options", [{}, {"rival": "b", "point": "mlp", "layers": [0, 2]}])
def test_a_trace_is_pythons(client, model, options):
    found = client.analyse("trace", clean="x ~ y", corrupt="x ^ y", answer="a", **options)
    assert_same(found["result"], model.trace("x ~ y", "x ^ y", "a", **options))


def test_the_plain_back_end_traces_one_cell_in_a_slice(tiny_llama, client, tmp_path):
    with running_server(ss.load(tiny_llama, backend="plain"), tmp_path) as server:
        found = Client(server.url).analyse("trace", **TRACE)["result"]["effects"]
        request = TraceRequest(**TRACE)
        plan = Analysis(server.service, request, LOCAL).plan_trace(request)
        slices = list(plan.steps)
    np.testing.assert_allclose(found, client.analyse("trace", **TRACE)["result"]["effects"], atol=1e-4)
    assert len(slices) == 1 + 3 * 3 and plan.cost == (3 + 3 * 3) * 5


def test_analyses_keep_to_keys_quotas_and_ownership(model, direction, tmp_path):
    ring = KeyRing(str(tmp_path / "keys.json"))
    secrets = [ring.add("ada"), ring.add("bob"), "unknown"]
    with running_server(model, tmp_path / "artifacts", keys=tmp_path / "keys.json") as server:
        ada, bob, stranger = (Client(server.url, secret) for secret in secrets)
        name = ada.register(readers={"along": direction})
        asks = {
            "read": {"prompt": [5, 6, 7], "model": name},
            "lens": {"prompt": [5, 6, 7], "position": [0, 1]},
            "trace": TRACE,
        }
        costs = [ada.analyse(kind, **body)["usage"]["total_tokens"] for kind, body in asks.items()]
        assert costs == [3, 3 + 2, 3 * 5 + 3 * (3 + 2 + 1)]
        assert ada.try_analyse("trace", **TRACE | {"answer": "several tokens"}).status_code == 400
        assert bob.try_analyse("read", **asks["read"]).status_code == 404
        ring.update("ada", token_quota=sum(costs) + 2)
        for kind, body in asks.items():
            assert stranger.try_analyse(kind, **body).status_code == 401
            assert ada.try_analyse(kind, **body).json()["error"]["code"] == "insufficient_quota"
        assert [who.http.get("/v1/usage").json()["tokens"] for who in (ada, bob)] == [sum(costs), 0]


def test_a_read_that_overflows_is_charged(model, direction, tmp_path):
    secret = KeyRing(str(tmp_path / "keys.json")).add("ada")
    with running_server(model, tmp_path / "artifacts", keys=tmp_path / "keys.json") as server:
        ada, huge = Client(server.url, secret), sum(direction.project_out(1e10) for _ in range(5))
        name = ada.register(intervention=huge, readers={"along": direction})
        assert ada.try_analyse("read", model=name, prompt=[5, 6, 7]).status_code == 400
        assert ada.http.get("/v1/usage").json()["tokens"] == 3


def test_a_failure_in_an_analysis_is_answered_and_the_server_goes_on(client):
    def fail(*_):
        raise RuntimeError("out of memory")

    with before_each_pass(fail):
        assert client.try_analyse("trace", **TRACE).status_code == 500
    assert client.analyse("trace", **TRACE) and client.text()


@pytest.mark.parametrize(
    ("endpoint", "body", "message"),
    [
        ("read", {"prompt": "Hi"}, "nothing to read"),
        ("read", {"prompt": "Hi", "readers": {"f": {"feature": 1}}}, "--sae"),
        ("read", {"prompt": "Hi", "readers": {"a": {"layer": 0, "vector": [1]}}}, "wrong width"),
        ("read", {"prompt": "Hi", "readers": {"a": {"layer": 9, "vector": [1] * 128}}}, "no layer 9"),
        ("read", {"prompt": "Hi", "readers": {"a": {"layer": 1, "vector": [3e38] * 128}}}, "overflowed"),
        ("read", {"prompt": "~" * 2000}, "limit is 1024 tokens"),
        ("lens", {"prompt": "~" * 10**6}, "1000000 characters"),
        ("lens", {"prompt": [5] * 1025}, "limit is 1024 tokens"),
        ("lens", {"prompt": [10**6]}, "holds token 1000000"),
        ("lens", {"prompt": [5], "chat_template_kwargs": {"a": 1}}, "no chat template"),
        ("lens", {"prompt": []}, "at least 1"),
        ("lens", {"prompt": "", "raw": True}, "empty"),
        ("lens", {"prompt": 3}, "Give text, a list of messages"),
        ("lens", {"prompt": "Hi", "position": 99}, "no position 99"),
        ("lens", {"prompt": "Hi", "track": ["several tokens"]}, "must be one token"),
        ("lens", {"prompt": [5] * 500, "position": "all", "top": 300}, "limit is 524,288"),
        ("lens", {"prompt": "Hi", "lens": "tuned"}, "--tuned-lens"),
        ("lens", {"prompt": "Hi", "lens": "jacobian"}, "--jacobian-lens"),
        ("lens", {"prompt": "Hi", "jacobian": True}, "does not support `jacobian`"),
        ("trace", TRACE | {"clean": [5]}, "same length"),
        ("trace", TRACE | {"clean": [5] * 257}, "limit is 256 tokens"),
        ("trace", TRACE | {"layers": [7]}, "no layer 7"),
        ("trace", TRACE | {"point": "embedding"}, "point is one of"),
    ],
)
def test_a_mistake_is_named(client, endpoint, body, message):
    reply = client.try_analyse(endpoint, **body)
    assert reply.status_code == 400 and message in reply.json()["error"]["message"]


def test_a_part_of_a_condition_that_an_endpoint_cannot_use_is_refused(client, direction):
    unsuited = [
        ("trace", TRACE, {"intervention": direction.steer(1)}),
        ("lens", {"prompt": "Hi"}, {"readers": {"along": direction}}),
        ("read", {"prompt": "Hi"}, {"capture": {"layers": [1]}, "readers": {"along": direction}}),
    ]
    for endpoint, body, condition in unsuited:
        reply = client.try_analyse(endpoint, model=client.register(**condition), **body)
        assert reply.json()["error"]["param"] == "model"


def test_sizes_past_the_limits_are_refused(client, direction, monkeypatch):
    many = sum(direction.steer(1, range(8000)) for _ in range(3))
    assert "24,000 positions" in client.try_register(intervention=many).text
    crossed = sum(direction.project_out() for _ in range(100)) + direction.steer([1] * 200)
    assert "200 positions are singled out" in client.try_register(intervention=crossed).text
    readers = {str(number): direction for number in range(64)}
    with pytest.raises(openai.BadRequestError, match="which here is 64 tokens"):
        client.chat(n=128, max_completion_tokens=65, extra_body=as_json(readers=readers))
    with pytest.raises(openai.BadRequestError, match="position 500"):
        client.chat(extra_body=as_json(intervention=direction.steer(1, [500])))
    with pytest.raises(openai.BadRequestError, match="overflowed"):
        client.chat(extra_body={"readers": {"huge": {"layer": 1, "vector": [3e38] * 128}}})
    monkeypatch.setattr("steerscope.server.conditions.MAX_READER_WEIGHTS", 1000)
    assert "limit of 1,000 weights" in client.try_register(readers=readers).text
    monkeypatch.setattr("steerscope.server.analysis.MAX_TRACE_COST", 20)
    assert "would compute 33 tokens" in client.try_analyse("trace", **TRACE).text
    monkeypatch.setattr("steerscope.server.analysis.MAX_CAPTURE_BYTES", 1000)
    assert "capture_too_large" in client.try_analyse("lens", prompt="Hi").text


def test_a_reader_that_holds_code_is_not_sent(tmp_path):
    with pytest.raises(ValueError, match="code cannot be sent"):
        Condition(readers={"feature": write_dictionary(tmp_path).feature(1)})


def test_what_the_back_end_lacks_is_stated_and_refused_by_name(model, direction, tmp_path, monkeypatch):
    monkeypatch.setattr(model.backend, "supports", lambda feature: feature in ("add", "residual"))
    with running_server(model, tmp_path) as server:
        client = Client(server.url)
        supports = client.http.get("/v1/capabilities").json()["supports"]
        assert (supports["features"], supports["trace"], supports["read"]) == (
            ["add", "residual"],
            False,
            False,
        )
        refusals = {
            "clamping": client.try_register(intervention=direction.clamp(high=0.0)),
            "readings": client.try_analyse("read", prompt="Hi", readers={"along": direction}),
            "MLP outputs": client.try_analyse(
                "lens", prompt="Hi", intervention=direction.steer(1, point="mlp")
            ),
            "patching": client.try_analyse("trace", **TRACE),
        }
        assert client.chat(model=client.register(intervention=direction.steer(1))).usage.completion_tokens
    for name, reply in refusals.items():
        assert name in reply.text and reply.json()["error"]["code"] == "unsupported_capability"
