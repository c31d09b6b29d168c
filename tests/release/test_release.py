"""What release 0.1.0 made still has the same name and the same meaning."""

import json

import pytest
from edsl import Cache

import steerscope as ss
from tests.release import recipes
from tests.server.clients import Client, record
from tests.support.server import running_server


def recorded(name):
    return json.loads((recipes.RELEASE / f"{name}.json").read_text())


@pytest.fixture(scope="module")
def model():
    return ss.load(recipes.CHECKPOINT, device="cpu")


@pytest.fixture
def server(model, tmp_path):
    with running_server(model, tmp_path, sae=str(recipes.AUTOENCODER)) as server:
        yield server


def test_the_same_calls_give_the_same_digests(model):
    digests = {name: made.digest for name, made in recipes.interventions(model.identity).items()}
    assert digests == {name: old["digest"] for name, old in recorded("interventions").items()}


def test_stored_interventions_keep_their_digests_and_their_replies(model):
    for name, old in recorded("interventions").items():
        intervention = ss.Intervention.from_json(json.dumps(old["json"]))
        [reply] = model.complete([ss.Row(model.encode("Hi"), intervention, max_tokens=6, loop_guard=False)])
        assert (intervention.digest, list(reply.ids)) == (old["digest"], old["ids"]), name
        assert ss.Intervention.from_json(intervention.to_json()).digest == old["digest"], name


def test_conditions_keep_their_model_names(model, server):
    assert recipes.register(server.url, recipes.conditions(model.identity)) == recorded("names")


def test_a_server_answers_to_the_names_in_its_old_storage(server):
    client, stored = Client(server.url), recorded("stored-conditions")
    for name, condition in stored.items():
        server.service.store.write(f"owners/_local/models/{name}", json.dumps(condition).encode())
        assert record(client.chat(model=name, max_completion_tokens=1)).choices
    assert recipes.register(server.url, stored) == {name: name for name in stored}


def test_edsls_cache_still_answers_but_probe_scores_are_measured_again(
    model, server, tmp_path, hosted_service
):
    old = recorded("edsl-cache")
    old_ids = {json.loads(entry["output"])["id"] for entry in old.values()}
    cache = Cache.from_dict(old)
    answers = recipes.survey(server.url, model.identity, tmp_path, cache)
    assert [answer.response["id"] in old_ids for answer in answers] == [True, True, False]
    assert set(cache.keys()) == set(recorded("edsl-cache")) and answers[2].record.choices[0].probe_logits
    assert hosted_service.requests == []
