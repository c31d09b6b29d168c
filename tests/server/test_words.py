"""The Jacobian lens and words, on a server that has the lens from its start and never fits one."""

import numpy as np
import pytest

import steerscope as ss
from tests.server.clients import Client, as_json, record
from tests.support.server import running_server


@pytest.fixture(scope="module")
def served(model, jacobian_file, tmp_path_factory):
    with running_server(model, tmp_path_factory.mktemp("words"), jacobian_lens=str(jacobian_file)) as server:
        yield Client(server.url)


def test_the_lens_is_pythons(served, model, tiny_jacobian):
    found = served.analyse("lens", prompt="Hi", lens="jacobian", track=[7])["result"]
    expected = model.lens("Hi", jacobian=tiny_jacobian, track=[7])
    assert (found["ids"], found["probabilities"], found["rough"]) == (expected.ids.tolist(), False, True)
    np.testing.assert_allclose(found["scores"], expected.scores, atol=1e-4)
    np.testing.assert_allclose(found["tracked_scores"], expected.tracked_scores, atol=1e-4)


@pytest.mark.parametrize(
    ("named", "edit"),
    [
        ({"word": "class name", "strength": 2}, lambda word: word("class name").steer(2)),
        ({"word": "class", "scope": "all"}, lambda word: word("class").steer(1, "all")),
        ({"word": "user", "kind": "project_out"}, lambda word: word("user").project_out()),
        ({"word": "user", "kind": "swap", "other": "name"}, lambda word: word("user").swap(word("name"))),
    ],
)
def test_a_word_by_name_and_its_edits_are_one_condition(served, client, model, tiny_jacobian, named, edit):
    intervention = edit(lambda text: model.word(text, tiny_jacobian))
    name = served.register(words=[named])
    assert name == served.register(intervention=intervention)
    expected = model.generate("Hi", intervention, max_tokens=8, loop_guard=False)
    by_name = served.chat("Hi", name, temperature=0)
    without_a_lens = client.chat("Hi", temperature=0, extra_body=as_json(intervention=intervention))
    for reply in (by_name, without_a_lens):
        assert (reply.choices[0].message.content, record(reply).intervention) == (
            expected,
            intervention.digest,
        )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([{"word": " "}], "empty"),
        ([{"word": "a" * 10**6}], "at most 60"),
        ([{"word": "a", "other": "b"}], "no other kind"),
        ([{"word": "a", "kind": "swap"}], "needs the `other` word"),
        ([{"word": "a", "kind": "swap", "other": "a"}], "nothing is swapped"),
        ([{"word": "a"}] * 33, "at most 32"),
    ],
)
def test_a_bad_word_is_named(served, words, message):
    reply = served.http.post("/v1/models", json={"words": words})
    assert reply.status_code == 400 and message in reply.json()["error"]["message"]


def test_without_a_lens_words_are_refused(client, served):
    error = client.try_register(words=[{"word": "class"}]).json()["error"]
    assert error["code"] == "unsupported_capability" and "--jacobian-lens" in error["message"]
    supports = [each.http.get("/v1/capabilities").json()["supports"] for each in (client, served)]
    assert [(s["words"], s["lenses"]) for s in supports] == [
        (False, ["logit"]),
        (True, ["logit", "jacobian"]),
    ]


def test_a_packaged_lens_is_served_unasked(model, tiny_jacobian, tmp_path, monkeypatch):
    monkeypatch.setattr("steerscope.server.service.packaged_lens", lambda _: tiny_jacobian)
    with running_server(model, tmp_path) as server:
        assert (
            Client(server.url).analyse("lens", prompt="Hi", lens="jacobian")["result"]["name"] == "jacobian"
        )


def test_another_models_lens_stops_the_start(padded_model, jacobian_file, tmp_path):
    with (
        pytest.raises(ss.SteerscopeError, match="Fit it again"),
        running_server(padded_model, tmp_path, jacobian_lens=str(jacobian_file)),
    ):
        pass
