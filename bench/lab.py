"""Throughput and memory of the server, with a model of Llama 3 8B's shape in bfloat16 on one GPU.

The weights are generated on the device, so replies are noise but every cost is the real model's. Clients use
an API key with quotas, over HTTP, from another process.

    python -m bench.lab --out lab.json
"""

import argparse
import json
import multiprocessing
import random
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from steerscope import Model

LLAMA_8B = {
    "vocab_size": 128_256,
    "hidden_size": 4096,
    "intermediate_size": 14_336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
}
SMALL = LLAMA_8B | {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 4}
STRENGTHS = (-0.4, -0.2, 0.1, 0.2, 0.4)
QUESTION = (
    "You are answering a survey as person {person}, who is {age} years old and has saved {savings} tokens. "
    "Choose between Safe, which pays 50 tokens for sure, and Risky, which pays {prize} tokens half of the "
    "time and otherwise nothing. Answer with one word: Safe or Risky."
)


@dataclass(frozen=True)
class Survey:
    name: str
    steered: bool
    captured: bool
    reply_tokens: int = 8
    at_once: int = 400
    answers: int = 10_000
    seconds: float = 3


SURVEYS = [
    Survey("warm-up", steered=True, captured=True, answers=800),
    Survey("steered and captured", steered=True, captured=True, seconds=22),
    Survey("long replies", steered=True, captured=True, reply_tokens=128, answers=400),
    Survey("one at a time", steered=True, captured=True, reply_tokens=32, at_once=1, answers=5),
    Survey("unsteered", steered=False, captured=False),
]


@dataclass(frozen=True)
class Client:
    url: str
    key: str

    def connect(self) -> closing[HTTPConnection]:
        return closing(HTTPConnection(urlsplit(self.url).netloc, timeout=120))

    def call(self, connection: HTTPConnection, path: str, body: str | None = None) -> bytes:
        headers = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"}
        connection.request("POST" if body else "GET", path, body and body.encode(), headers)
        answer = connection.getresponse()
        data = answer.read()
        if answer.status != 200:
            raise RuntimeError(f"{path}: {answer.status} {data!r}")
        return data

    def ask(self, survey: Survey, models: list[str], end_ids: list[int]) -> dict[str, Any]:
        """Every prompt is different from its first sentence on. It stops early when time is up."""
        numbers, started = iter(range(survey.answers)), time.perf_counter()

        def work(_: int) -> list[dict[str, Any]]:
            replies = []
            with self.connect() as connection:
                for number in numbers:
                    if (asked := time.perf_counter()) > started + survey.seconds:
                        break
                    draw = random.Random(f"{survey.name} {number}").randrange
                    question = QUESTION.format(
                        person=draw(10**6), age=draw(18, 90), savings=draw(5000), prize=draw(40, 200)
                    )
                    request = {
                        "model": models[number % len(models)],
                        "messages": [{"role": "user", "content": question}],
                        "max_completion_tokens": survey.reply_tokens,
                        "logit_bias": dict.fromkeys(end_ids, -100),
                    }
                    reply = json.loads(self.call(connection, "/v1/chat/completions", json.dumps(request)))
                    replies.append(reply | {"seconds": time.perf_counter() - asked})
            return replies

        with ThreadPoolExecutor(survey.at_once) as threads:
            replies = [reply for own in threads.map(work, range(survey.at_once)) for reply in own]
        return summarise(replies, time.perf_counter() - started)


def summarise(replies: list[dict[str, Any]], seconds: float) -> dict[str, Any]:
    captures = [c["capture"] for reply in replies for c in reply["steerscope"]["choices"] if c["capture"]]
    return {
        "answered": len(replies),
        "took": seconds,
        "answers_a_second": len(replies) / seconds,
        "reply_tokens_a_second": sum(reply["usage"]["completion_tokens"] for reply in replies) / seconds,
        "mean_prompt_tokens": statistics.mean(reply["usage"]["prompt_tokens"] for reply in replies),
        "median_latency": statistics.median(reply["seconds"] for reply in replies),
        "captures": len(captures),
        "capture_bytes": sum(capture["bytes"] for capture in captures),
        "last_capture": captures[-1]["id"] if captures else None,
    }


def generated_model(shape: dict[str, int], device: str, folder: Path) -> "Model":
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

    import steerscope
    from steerscope.core import ModelIdentity
    from tests.support import tiny

    tiny.write_tokenizer(folder, tiny.full_size_tokenizer(shape["vocab_size"]), tiny.CHAT_TEMPLATE)
    torch.manual_seed(0)
    with torch.device(device):
        network = AutoModelForCausalLM.from_config(LlamaConfig(**shape), dtype=torch.bfloat16)
    model = steerscope.load(network.eval().requires_grad_(False), AutoTokenizer.from_pretrained(folder))
    # Hashing weights that are thrown away would only delay the start.
    model.identity = ModelIdentity("generated", None, "0" * 64, len(model.blocks), shape["hidden_size"])
    return model


def measure(model: "Model", surveys: list[Survey], folder: Path, out: Path) -> None:
    import numpy as np
    import torch

    from steerscope import Capture, CaptureSpec, Direction, Intervention
    from steerscope.protocol import Condition
    from steerscope.server import running
    from steerscope.server.keys import KeyRing

    layers, on_gpu = len(model.blocks), model.device.type == "cuda"
    spec = CaptureSpec(layers=(layers // 4, layers // 2, 3 * layers // 4))
    vector = np.random.default_rng(0).normal(size=model.identity.hidden_size)
    direction = Direction({layers // 2: vector}).norm_matched(model.capture(QUESTION, layers // 2).norms)
    key = KeyRing(f"{folder}/keys.json").add("bench", token_quota=10**9, storage_quota=10**11)
    with (
        running(model, artifacts=f"{folder}/artifacts", keys=f"{folder}/keys.json") as server,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as clients,
    ):
        client = Client(server.url, key)
        results: dict[str, Any] = {
            "server": server.service.capabilities.model_dump(),
            "versions": server.service.versions,
            "parameters": model.network.num_parameters(),
            "weights_gib": model.network.get_memory_footprint() / 2**30,
            "surveys": [],
        }
        for survey in surveys:
            steerings = [direction.steer(s) for s in STRENGTHS] if survey.steered else [Intervention()]
            conditions = [
                Condition(intervention=s, capture=spec if survey.captured else None) for s in steerings
            ]
            with client.connect() as connection:
                cards = [client.call(connection, "/v1/models", c.model_dump_json()) for c in conditions]
            if on_gpu:
                torch.cuda.reset_peak_memory_stats()
            names = [json.loads(card)["id"] for card in cards]
            figures = clients.submit(client.ask, survey, names, list(model.end_ids)).result()
            if on_gpu:
                figures["peak_allocated_gib"] = torch.cuda.max_memory_allocated() / 2**30
                figures["peak_reserved_gib"] = torch.cuda.max_memory_reserved() / 2**30
            if capture_id := figures.pop("last_capture"):
                with client.connect() as connection:
                    capture = Capture.from_bytes(client.call(connection, f"/v1/captures/{capture_id}"))
                figures["capture_shape"] = [len(capture.layers), *capture[spec.layers[0]].shape]
            results["surveys"].append(asdict(survey) | figures)
            print(json.dumps(results["surveys"][-1]), flush=True)
            out.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("lab.json"))
    parser.add_argument("--small", action="store_true", help="try the benchmark itself, on a CPU")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        loaded = generated_model(*((SMALL, "cpu") if options.small else (LLAMA_8B, "cuda")), Path(scratch))
        few = [Survey(**asdict(survey) | {"answers": 4, "reply_tokens": 2}) for survey in SURVEYS]
        measure(loaded, few if options.small else SURVEYS, Path(scratch), options.out)
