"""Times each command and Python call at a usual size and at ten times that.

python -m bench.interfaces [MODEL]
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import steerscope as ss

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
REPLY_TOKENS = 32
SENTENCE = "On the next day the keeper climbed the stairs, lit the lamp and noted the wind. "


def prompts(count: int) -> list[str]:
    return [
        f"{count + number} things are on my list. Tell me a long story about them." for number in range(count)
    ]


def pairs(count: int) -> list[ss.Pair]:
    known = ss.read_pairs("sentiment")
    picked = (known[number % len(known)] for number in range(count))
    return [ss.Pair(f"{n}. {pair.prompt}", pair.positive, pair.negative) for n, pair in enumerate(picked)]


def command(*arguments: object) -> None:
    subprocess.run(
        [sys.executable, "-m", "steerscope", *map(str, arguments)], check=True, capture_output=True
    )


def compare(name: str, usual: int, unit: str, work: Callable[[int], object]) -> None:
    cells = []
    for size in (usual, 10 * usual):
        started = time.perf_counter()
        work(size)
        cells.append(f"{size} {unit}: {time.perf_counter() - started:.2f} s")
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def time_python(name: str) -> None:
    model = ss.load(name)
    steering = model.direction(pairs(4)).steer(0.2)
    compare("generate", 8, "prompts", lambda n: model.generate(prompts(n), steering, max_tokens=REPLY_TOKENS))
    compare("lens", 2, "sentences", lambda n: model.lens(SENTENCE * n))
    compare("capture", 50, "prompts", lambda n: model.capture(prompts(n), layers=[1, len(model.blocks) - 1]))
    compare("direction", 20, "pairs", lambda n: model.direction(pairs(n)))


def time_commands(name: str, folder: Path) -> None:
    def fit(count: int) -> None:
        source = folder / "pairs.json"
        source.write_text(json.dumps([asdict(pair) for pair in pairs(count)]), encoding="utf-8")
        command("direction", "fit", name, source, "--out", folder / f"{count}.safetensors")

    length = ("--max-tokens", REPLY_TOKENS)
    compare("steerscope generate", 8, "prompts", lambda n: command("generate", name, *prompts(n), *length))
    compare("steerscope lens", 2, "sentences", lambda n: command("lens", name, SENTENCE * n))
    compare("steerscope direction fit", 20, "pairs", fit)


if __name__ == "__main__":
    model_name = sys.argv[1] if len(sys.argv) > 1 else DEFAULT_MODEL
    time_python(model_name)
    with tempfile.TemporaryDirectory() as scratch:
        time_commands(model_name, Path(scratch))
