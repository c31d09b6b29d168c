"""A survey of 200 requests (10 prompts, 5 strengths, 4 answers each), answered in three ways in one run.

The server gets them over HTTP from another process, all at once. transformers' `generate`, with a hook,
answers them one at a time, and batched by hand. All three sample at temperature 1 from the same float32
weights.

    python -m bench.survey [--device cpu] [--out survey.json]
"""

import argparse
import asyncio
import json
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import aiohttp

from steerscope.protocol import Condition

if TYPE_CHECKING:
    from steerscope import Direction, Model

STRENGTHS = (-0.4, -0.2, 0.0, 0.2, 0.4)
PROMPTS, REPEATS = 10, 4
QUESTION = (
    "Round {round}. The prize is {prize} tokens. You may take 50 tokens for sure, or toss a coin: heads wins "
    "the prize and tails wins nothing. Say which you choose, and why."
)


@dataclass(frozen=True)
class Request:
    prompt: str
    strength: float


@dataclass(frozen=True)
class Timing:
    seconds: float
    tokens: int


def survey(round_number: int) -> list[Request]:
    """Each round has new prompts, so that the server cannot answer from what it kept of the last."""
    prompts = [QUESTION.format(round=round_number, prize=20 * (number + 1)) for number in range(PROMPTS)]
    return [Request(prompt, strength) for prompt in prompts for strength in STRENGTHS for _ in range(REPEATS)]


def ask_server(url: str, conditions: dict[float, Condition], requests: list[Request], tokens: int) -> Timing:
    async def ask_all() -> Timing:
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(url, connector=connector, raise_for_status=True) as session:

            async def post(path: str, body: dict[str, Any]) -> Any:
                async with session.post(path, json=body) as reply:
                    return await reply.json()

            async def ask(request: Request) -> int:
                messages = [{"role": "user", "content": request.prompt}]
                body = {
                    "model": names[request.strength],
                    "messages": messages,
                    "max_completion_tokens": tokens,
                }
                return (await post("/v1/chat/completions", body))["usage"]["completion_tokens"]

            names = {
                at: (await post("/v1/models", c.model_dump(mode="json")))["id"]
                for at, c in conditions.items()
            }
            start = time.perf_counter()
            counts = await asyncio.gather(*map(ask, requests))
            return Timing(time.perf_counter() - start, sum(counts))

    return asyncio.run(ask_all())


def by_hand(
    model: "Model", direction: "Direction", requests: Sequence[Request], size: int, tokens: int
) -> Timing:
    """What a researcher writes today: a forward hook, and `generate` on left-padded batches of `size`."""
    import torch

    [layer] = direction.layers
    vector, generated = torch.tensor(direction.vectors[layer], device=model.device), 0
    start = time.perf_counter()
    for first in range(0, len(requests), size):
        batch = requests[first : first + size]
        added = vector * vector.new_tensor([[request.strength] for request in batch])

        def steer(_block: Any, _inputs: Any, output: torch.Tensor, added: torch.Tensor = added) -> None:
            output[:, -1] += added

        inputs = model.tokenizer.apply_chat_template(
            [[{"role": "user", "content": request.prompt}] for request in batch],
            add_generation_prompt=True,
            padding=True,
            tokenizer_kwargs={"padding_side": "left"},
            return_tensors="pt",
        ).to(model.device)
        with model.blocks[layer].register_forward_hook(steer):
            output = model.network.generate(**inputs, max_new_tokens=tokens, do_sample=True, top_k=0)
        replies = output[:, inputs["input_ids"].shape[1] :].tolist()
        model.tokenizer.batch_decode(replies, skip_special_tokens=True)
        generated += sum(
            next((n for n, token in enumerate(ids, 1) if token in model.end_ids), len(ids)) for ids in replies
        )
    return Timing(time.perf_counter() - start, generated)


def measure(options: argparse.Namespace) -> dict[str, Any]:
    import torch

    import steerscope as ss
    from steerscope.server import running

    model = ss.load(options.model, device=options.device)
    direction = model.direction(ss.read_pairs("sentiment")[:8])
    conditions = {strength: Condition(intervention=direction.steer(strength)) for strength in STRENGTHS}
    numbers, tokens = count(1), options.tokens
    with (
        tempfile.TemporaryDirectory() as folder,
        running(model, artifacts=folder) as server,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as client,
    ):
        ways: dict[str, Callable[[list[Request]], Timing]] = {
            "server": lambda requests: client.submit(
                ask_server, server.url, conditions, requests, tokens
            ).result(),
            "batched by hand": lambda requests: by_hand(model, direction, requests, len(requests), tokens),
        }
        first = {name: way(survey(next(numbers))) for name, way in ways.items()}
        timings: dict[str, list[Timing]] = {name: [] for name in ways}
        for _ in range(options.rounds):
            requests = survey(next(numbers))
            for name, way in ways.items():
                timings[name].append(way(requests))
    alone = by_hand(model, direction, survey(next(numbers))[:: options.every], 1, tokens)
    timings["one at a time"] = [Timing(alone.seconds * options.every, alone.tokens * options.every)]

    medians = {name: statistics.median(timing.seconds for timing in found) for name, found in timings.items()}
    return {
        "model": model.identity.name,
        "hardware": torch.cuda.get_device_name()
        if model.device.type == "cuda"
        else f"{model.device}, {torch.get_num_threads()} threads",
        "prompt_tokens": len(model.encode(survey(1)[0].prompt)),
        "max_tokens": tokens,
        "one_at_a_time_scaled_from": f"every request in {options.every}",
        "first_round_seconds": {name: round(timing.seconds, 3) for name, timing in first.items()},
        "seconds": {name: [round(timing.seconds, 3) for timing in found] for name, found in timings.items()},
        "tokens": {name: [timing.tokens for timing in found] for name, found in timings.items()},
        "server_is_faster_by": {
            name: round(medians[name] / medians["server"], 2) for name in list(medians)[1:]
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--device", help="default: CUDA or MPS if there is one")
    parser.add_argument("--tokens", type=int, default=16, help="the longest reply")
    parser.add_argument("--rounds", type=int, default=3, help="after a first that is reported apart")
    parser.add_argument(
        "--every",
        type=int,
        default=1,
        choices=(1, 2, 4, 8),
        help="one at a time: ask only every nth request, and scale",
    )
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    report = json.dumps(measure(options), indent=1)
    print(report)
    if options.out:
        options.out.write_text(report)


if __name__ == "__main__":
    main()
