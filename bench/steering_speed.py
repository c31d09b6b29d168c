"""Times generation with added vectors in this checkout and in another, taking turns.

python -m bench.steering_speed OTHER_CHECKOUT [--model MODEL] [--device cuda] [--dtype bfloat16]

Each checkout runs in a process of its own, on this Python's packages. The replies must be the same.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

ROW_COUNTS = (1, 8, 64)


def serve(options: argparse.Namespace) -> None:
    """For each row count read from the input, prints the time and the replies of one run."""
    import numpy as np

    import steerscope as ss

    assert Path(ss.__file__).is_relative_to(options.checkout.resolve()), ss.__file__
    model = ss.load(options.model, device=options.device, dtype=options.dtype)
    vector = np.random.default_rng(0).standard_normal(model.identity.hidden_size)
    direction = ss.Direction({len(model.blocks) // 2: vector})
    # Releases differ in their default penalty, and every reply must run to its full length.
    settings = {"repetition_penalty": 1.0, "logit_bias": dict.fromkeys(model.end_ids, -100.0)}
    for count in map(int, sys.stdin):
        prompts = [model.encode(f"Tell me a story about the number {n}.") for n in range(count)]
        rows = [
            ss.Row(ids, direction.steer(0.1 * (1 + n % 5)), options.tokens, **settings)
            for n, ids in enumerate(prompts)
        ]
        started = time.perf_counter()
        tokens = [(step.index, step.token) for step in model.stream(rows)]
        print(
            json.dumps([time.perf_counter() - started, sorted(tokens, key=lambda pair: pair[0])]), flush=True
        )


def start(checkout: Path, options: argparse.Namespace) -> subprocess.Popen[str]:
    settings = [f"--{name}={getattr(options, name)}" for name in ("model", "device", "dtype", "tokens")]
    paths = [str(checkout.resolve() / "pipeline"), os.environ.get("PYTHONPATH")]
    return subprocess.Popen(
        [sys.executable, __file__, str(checkout), "--serve", *settings],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def run(worker: subprocess.Popen[str], rows: int) -> tuple[float, list[list[int]]]:
    assert worker.stdin and worker.stdout
    print(rows, file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline() or sys.exit("A checkout failed; its error is above."))


def compare(options: argparse.Namespace) -> None:
    print("| Rows | This checkout, tokens/s | The other | Ratio (lowest to highest) | Same replies |")
    print("|---|---|---|---|---|")
    with start(Path(__file__).parents[1], options) as ours, start(options.checkout, options) as theirs:
        for rows in options.rows:
            same = run(ours, rows)[1] == run(theirs, rows)[1]  # this also warms them up
            speeds: dict[subprocess.Popen[str], list[float]] = {ours: [], theirs: []}
            for turn in range(options.runs):
                for worker in (ours, theirs)[:: -1 if turn % 2 else 1]:
                    speeds[worker].append(rows * options.tokens / run(worker, rows)[0])
            ratios = [own / other for own, other in zip(speeds[ours], speeds[theirs], strict=True)]
            spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
            cells = (rows, f"{median(speeds[ours]):.1f}", f"{median(speeds[theirs]):.1f}", spread, same)
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path, help="the other checkout's root")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--rows", type=int, nargs="+", default=ROW_COUNTS)
    parser.add_argument("--tokens", type=int, default=64, help="in each reply")
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    (serve if arguments.serve else compare)(arguments)
