"""Keys, quotas, and who may reach a server without them."""

import asyncio
import hashlib
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest

import steerscope
from steerscope.core import CaptureSpec
from steerscope.server import Settings, create_app
from steerscope.server.keys import KeyRing
from steerscope.server.settings import MAX_BODY_BYTES
from tests.server.clients import Client, paused, record
from tests.support.server import running_server, wait_for


class Lab:
    def __init__(self, model, folder):
        self.model, self.folder = model, folder
        self.keys = KeyRing(str(folder / "keys.json"))
        self.keys.add("admin")

    def replica(self, model=None):
        return running_server(model or self.model, self.folder / "artifacts", keys=self.folder / "keys.json")


@pytest.fixture(scope="module")
def lab(model, tmp_path_factory):
    return Lab(model, tmp_path_factory.mktemp("lab"))


@pytest.fixture(scope="module")
def shared(lab):
    with lab.replica() as server:
        yield server


def test_a_missing_wrong_or_revoked_key_is_refused(lab, shared):
    for path in ("/v1/models", "/v1/captures", "/v1/capabilities", "/metrics"):
        assert httpx.get(shared.url + path).json()["error"]["code"] == "missing_api_key"
    assert httpx.get(f"{shared.url}/health").is_success
    with pytest.raises(openai.AuthenticationError, match="not known"):
        Client(shared.url, "sk-steerscope-wrong").chat()

    secret = lab.keys.add("leaver")
    client = Client(shared.url, secret)
    name = client.register(capture=CaptureSpec(layers=[1]))
    lab.keys.revoke("leaver")
    with pytest.raises(openai.AuthenticationError, match="revoked"):
        client.chat()

    assert Client(shared.url, lab.keys.rotate("leaver")).chat(model=name).choices
    with pytest.raises(openai.AuthenticationError):
        client.chat()
    assert secret not in (lab.folder / "keys.json").read_text()


def test_a_position_out_of_reach_is_refused_without_charge(lab, shared, model):
    prompt = len(model.encode("Hello there"))
    client = Client(shared.url, lab.keys.add("reacher", token_quota=prompt + 20))
    endless = dict.fromkeys(model.end_ids, -100)

    def ask(source, position, tokens):
        name = client.register(capture=CaptureSpec(layers=[1], source=source, position=position))
        return client.chat(model=name, max_completion_tokens=tokens, logit_bias=endless)

    for asked in [
        ("prompt", prompt, 8),
        ("generation", prompt + 8, 8),
        ("generation", -prompt - 9, 8),
        ("generation", prompt + 20, None),  # only the quota ends this reply too soon
    ]:
        with pytest.raises(openai.BadRequestError, match="Cannot capture position"):
            ask(*asked)
    assert client.http.get("/v1/usage").json()["tokens"] == 0
    assert client.capture(ask("generation", prompt + 7, 8)).positions.tolist() == [prompt + 7]


def test_one_key_cannot_see_use_or_delete_anothers_artifacts(lab, shared, direction):
    owner, other = (Client(shared.url, lab.keys.add(name)) for name in ("owner", "other"))
    name = owner.register(intervention=direction.steer(1), capture=CaptureSpec(layers=[1]))
    reply = owner.chat(model=name)
    capture = record(reply).choices[0].capture.id

    assert name not in other.listed("models") and other.listed("captures") == []
    with pytest.raises(openai.NotFoundError):
        other.chat(model=name)
    for path in (
        f"/v1/models/{name}",
        f"/v1/captures/{capture}",
        f"/v1/models/..%2F..%2Fowner%2Fmodels%2F{name}",
    ):
        assert (other.http.get(path).status_code, other.http.delete(path).status_code) == (404, 404)
    assert name in owner.listed("models") and owner.listed("captures") == [capture]
    assert len(owner.capture(reply)) == 1


def test_a_condition_is_listed_only_by_servers_with_its_weights(lab, shared, tiny_llama):
    secret = lab.keys.add("lister")
    name = Client(shared.url, secret).register(capture=CaptureSpec(layers=[1]))
    with lab.replica(steerscope.load(tiny_llama, dtype="bfloat16")) as other:
        assert name not in Client(other.url, secret).listed("models")
    assert name in Client(shared.url, secret).listed("models")


def test_without_keys_only_a_client_that_holds_an_id_reaches_an_artifact(server, direction):
    first, later = Client(server.url), Client(server.url)
    name = first.register(intervention=direction.steer(1), capture=CaptureSpec(layers=[1]))
    reply = first.chat("My secret", name)
    own = record(reply).choices[0].capture.id

    assert name not in later.listed("models") and first.baseline in later.listed("models")
    listing = later.http.get("/v1/captures")
    assert (listing.status_code, listing.json()["error"]["code"]) == (403, "keys_required")
    guesses = [record(later.chat("My secret", name)).choices[0].capture.id for _ in range(2)]
    guesses.append(hashlib.sha256(first.capture(reply).to_bytes()).hexdigest())
    assert len({own, *guesses}) == 4
    assert hashlib.sha256(later.http.get(f"/v1/captures/{own}").content).hexdigest() == own


def test_a_token_quota_holds_across_replicas_and_a_restart(lab, shared, model):
    cost = len(model.encode("Hello there")) + 8
    secret = lab.keys.add("thrifty", token_quota=2 * cost + 5)
    first = Client(shared.url, secret)
    first.chat(seed=0)
    with lab.replica() as second:
        list(Client(second.url, secret).chat(seed=0, stream=True))
    with lab.replica() as restarted:
        for client in (first, Client(restarted.url, secret)):
            with pytest.raises(openai.RateLimitError, match=r"has 5 of its .* tokens left") as refusal:
                client.chat()
            assert refusal.value.code == "insufficient_quota"
            assert client.http.get("/v1/usage").json()["tokens"] == 2 * cost

    lab.keys.update("thrifty", token_quota=3 * cost)
    assert first.chat(seed=0, max_completion_tokens=None).usage.total_tokens == cost


def test_a_stray_file_among_a_keys_tokens_is_ignored(lab, shared):
    client = Client(shared.url, lab.keys.add("untidy", token_quota=1000))
    spent = client.chat().usage.total_tokens
    (lab.folder / "artifacts/owners/untidy/tokens/Thumbs.db").touch()
    assert client.http.get("/v1/usage").json()["tokens"] == spent


def test_requests_at_once_cannot_overspend(lab, shared, model):
    client = Client(shared.url, lab.keys.add("hasty", token_quota=len(model.encode("Hello there")) + 20))
    with ThreadPoolExecutor() as pool:
        with paused():
            admitted = pool.submit(client.chat)
            wait_for(lambda: shared.service.batcher.open_rows)
            with pytest.raises(openai.RateLimitError, match="in progress"):
                client.chat()
        assert admitted.result().choices


def test_a_storage_quota_holds_across_replicas_until_something_is_deleted(lab, shared):
    secret = lab.keys.add("hoarder")
    client = Client(shared.url, secret)
    name = client.register(capture=CaptureSpec(layers=[1]))
    capture = record(client.chat("First", name)).choices[0].capture
    lab.keys.update(
        "hoarder", storage_quota=client.http.get("/v1/usage").json()["bytes"] + capture.bytes // 2
    )

    with lab.replica() as second:
        elsewhere = Client(second.url, secret)
        with pytest.raises(openai.RateLimitError, match="Delete captures"):
            elsewhere.chat("Second", name)
        assert client.listed("captures") == [capture.id]
        client.http.delete(f"/v1/captures/{capture.id}")
        assert len(client.capture(elsewhere.chat("Second", name))) == 1


@pytest.mark.parametrize("declared", [True, False], ids=["with its length", "in chunks"])
def test_an_oversized_body_is_refused(client, declared):
    body = b" " * (MAX_BODY_BYTES + 1)
    headers = {"Content-Type": "application/json"}
    answer = client.http.post("/v1/models", content=body if declared else iter([body]), headers=headers)
    assert (answer.status_code, answer.json()["error"]["code"]) == (413, "body_too_large")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example:8000"}, 403),
        ({"Host": "localhost.example"}, 403),
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:3000"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
    ],
)
def test_without_keys_only_the_servers_own_pages_may_use_it(client, headers, status):
    assert client.http.get("/v1/models", headers=headers).status_code == status


def test_without_keys_the_application_refuses_other_machines_however_it_is_hosted(model, tmp_path):
    # In-process: the client's address is only a label, and no connection is made.
    transport = httpx.ASGITransport(create_app(model, Settings(str(tmp_path))), client=("192.0.2.1", 1))
    answer = asyncio.run(httpx.AsyncClient(transport=transport).get("http://localhost/v1/models"))
    assert answer.status_code == 403
