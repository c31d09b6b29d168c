"""How long a short request waits behind another key's heavy work, and how long that work takes alone.

    python -m bench.fairness [--model HuggingFaceTB/SmolLM2-135M-Instruct] [--only REGEX] [--cpu-time]

A short request is sent again and again, a second after each answer, for as long as the heavy work lasts.
"""

import argparse
import json
import random
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import steerscope
from bench.lab import QUESTION, Client
from steerscope.server import running
from steerscope.server.keys import KeyRing

LONG_PROMPT_TOKENS = 6000
PAUSE_SECONDS = 1.0

Request = dict[str, Any]
Clock = Callable[[], float]


def request(model: steerscope.Model, text: str, reply_tokens: int, n: int = 1) -> Request:
    return {
        "model": model.identity.name,
        "messages": [{"role": "user", "content": text}],
        "max_completion_tokens": reply_tokens,
        "n": n,
        "logit_bias": dict.fromkeys(model.end_ids, -100),
    }


def question() -> str:
    """A new one each time, so that the prefix cache does not hold it."""
    draw = random.randrange
    return QUESTION.format(person=draw(10**6), age=draw(18, 90), savings=draw(5000), prize=draw(40, 200))


def long_prompt(model: steerscope.Model) -> list[Request]:
    ids = model.vocabulary.tokenize(" ".join(question() for _ in range(200)))
    return [request(model, model.tokenizer.decode(ids[: LONG_PROMPT_TOKENS - len(model.encode("."))]), 1)]


WORKLOADS: dict[str, Callable[[steerscope.Model], list[Request]]] = {
    "a 6,000-token prompt": long_prompt,
    "eight requests with n=128": lambda model: [request(model, question(), 8, n=128) for _ in range(8)],
}


def ask(client: Client, body: Request, clock: Clock) -> float:
    started = clock()
    with client.connect() as connection:
        connection.timeout = None
        client.call(connection, "/v1/chat/completions", json.dumps(body))
    return clock() - started


def measure(
    heavy: Client, work: list[Request], light: Client, short: Request | None, clock: Clock
) -> dict[str, Any]:
    waits, refused = [], 0
    with ThreadPoolExecutor(len(work)) as threads:
        pending = [threads.submit(ask, heavy, body, clock) for body in work]
        time.sleep(PAUSE_SECONDS)
        while short and not all(answer.done() for answer in pending):
            try:
                waits.append(ask(light, short, clock))
            except RuntimeError:
                refused += 1
            time.sleep(PAUSE_SECONDS)
    figures: dict[str, Any] = {"seconds": round(max(answer.result() for answer in pending), 2)}
    if short:
        figures |= {"answered": len(waits), "refused": refused}
    if waits:
        figures |= {"median_wait": round(statistics.median(waits), 2), "longest_wait": round(max(waits), 2)}
    return figures


def main(model: steerscope.Model, only: str, clock: Clock, folder: str) -> None:
    keys = KeyRing(f"{folder}/keys.json")
    secrets = [keys.add(name) for name in ("heavy", "light")]
    short = request(model, "What is the capital of France?", 8)
    with running(model, artifacts=f"{folder}/artifacts", keys=f"{folder}/keys.json") as server:
        heavy, light = (Client(server.url, secret) for secret in secrets)
        print(
            "the short request, alone:",
            round(min(ask(light, short, clock) for _ in range(3)), 2),
            "s",
            flush=True,
        )
        for name, work in WORKLOADS.items():
            for case, beside in ((f"{name}, alone", None), (f"{name}, shared", short)):
                if re.search(only, case):
                    figures = measure(heavy, work(model), light, beside, clock)
                    print(f"{case}:", json.dumps(figures), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--only", default="", help="chooses cases by name, such as 'alone'")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with OMP_NUM_THREADS=1")
    options = parser.parse_args()
    timer = time.process_time if options.cpu_time else time.perf_counter
    with tempfile.TemporaryDirectory() as scratch:
        main(steerscope.load(options.model), options.only, timer, scratch)
