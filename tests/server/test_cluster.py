"""`steerscope serve --replicas 2`, on a real local Ray."""

import ipaddress
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import openai
import psutil
import pytest

from steerscope.core import CaptureSpec
from steerscope.server.keys import KeyRing
from tests.server.clients import Client, record
from tests.support.server import serve_command, wait_for


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return tmp_path_factory.mktemp("cluster") / "keys.json"


@pytest.fixture(scope="module")
def cluster(tiny_llama, keys):
    KeyRing(str(keys)).add("admin")
    options = ("--replicas", 2, "--keys", keys, "--artifacts", keys.parent / "artifacts")
    with serve_command(tiny_llama, *options, log=keys.parent / "log", timeout=240) as (url, process):
        yield url, psutil.Process(process.pid)
    assert process.returncode == 0


def from_both_replicas(client, **request):
    replies = {}

    def ask():
        reply = client.chat(**request)
        replies[record(reply).replica] = reply
        return len(replies) == 2

    wait_for(ask)
    return list(replies.values())


def test_ray_itself_stays_on_loopback_and_runs_no_dashboard(cluster):
    processes = [cluster[1], *cluster[1].children(recursive=True)]
    listening = {c.laddr.ip for p in processes for c in p.net_connections("tcp") if c.status == "LISTEN"}
    assert listening and all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening)
    assert not any(part.endswith("dashboard.py") for process in processes for part in process.cmdline())


def test_an_intervention_registered_once_gives_the_same_seeded_reply_from_both(cluster, keys, direction):
    client = Client(cluster[0], KeyRing(str(keys)).add("twice"))
    name = client.register(intervention=direction.steer(1))
    first, second = from_both_replicas(client, model=name, seed=7)
    assert first.choices == second.choices != client.chat(seed=7).choices
    streamed = "".join(
        chunk.choices[0].delta.content for chunk in client.chat(model=name, seed=7, stream=True)
    )
    assert streamed == first.choices[0].message.content


def test_both_replicas_draw_on_one_quota(cluster, keys):
    client = Client(cluster[0], KeyRing(str(keys)).add("thrifty"))
    cost = from_both_replicas(client, seed=0)[0].usage.total_tokens
    spent = client.http.get("/v1/usage").json()["tokens"]
    assert spent >= 2 * cost
    KeyRing(str(keys)).update("thrifty", token_quota=spent + cost)
    client.chat(seed=0)
    for _ in range(10):
        with pytest.raises(openai.RateLimitError, match="insufficient_quota"):
            client.chat(seed=0)


def test_a_survey_outlives_a_killed_replica(cluster, keys, model, direction):
    url, command = cluster
    client = Client(url, KeyRing(str(keys)).add("surveyor"), retries=openai.DEFAULT_MAX_RETRIES)
    steerings = [direction.steer(strength) for strength in (-1, 0.5, 1)]
    names = [client.register(intervention=s, capture=CaptureSpec(layers=[2])) for s in steerings]
    victim = next(p for p in command.children(recursive=True) if "ServeReplica" in " ".join(p.cmdline()))

    def ask(number):
        return client.chat(f"Question {number}", names[number % 3], seed=number, max_completion_tokens=24)

    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(ask, range(120))
        replies = list(islice(answers, 30))
        victim.kill()
        replies += answers

    assert len({record(reply).replica for reply in replies[:30]}) == 2
    for number, reply in enumerate(replies):
        prompt, steering = f"Question {number}", steerings[number % 3]
        alone = model.generate(
            prompt, steering, max_tokens=24, temperature=1, seed=number, repetition_penalty=1
        )
        assert (reply.choices[0].message.content, record(reply).intervention) == (alone, steering.digest)
        [example] = client.capture(reply).examples
        assert f'"{prompt}"' in example.prompt and example.intervention == steering.digest
