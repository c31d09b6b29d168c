"""Compares `model.trace` on GPT-2 with a loop over its cells in nnsight, for agreement and for time.

nnsight is no dependency of Steerscope, so install it beside the environment:

pip install --no-deps --target /tmp/peer nnsight greenlet cloudpickle websocket-client zstandard
PYTHONPATH=/tmp/peer python -m bench.trace

Both run the same weights in float32. The loop computes logits for the last position only, as Steerscope does.
The exit status is 1 unless every map agrees within 1e-3 and is at least twice as fast.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import nnsight
import numpy as np
import torch

import steerscope as ss

CLEAN = "When John and Mary went to the shops, John gave the bag to"
CORRUPT = "When Mary and John went to the shops, Mary gave the bag to"
ANSWER, RIVAL = " Mary", " John"
TOLERANCE, SPEED_UP = 1e-3, 2


def output_of(peer: Any, layer: int, point: str) -> Any:
    block = peer.transformer.h[layer]
    output = {"residual": block, "attention": block.attn, "mlp": block.mlp}[point].output
    return output[0] if isinstance(output, tuple) else output


@torch.no_grad()
def loop_over_cells(peer: Any, model: ss.Model, point: str, layers: range) -> np.ndarray:
    clean, corrupt = (torch.tensor([model.encode(text)], device=model.device) for text in (CLEAN, CORRUPT))
    answer, rival = model.encode(ANSWER + RIVAL)
    options = {"logits_to_keep": 1, "use_cache": False}
    sources, effects = [], np.empty((len(layers), corrupt.shape[1]))
    with peer.trace(input_ids=clean, **options):
        for layer in layers:
            sources.append(output_of(peer, layer, point).clone())
    for layer, position in np.ndindex(effects.shape):
        with peer.trace(input_ids=corrupt, **options):
            output_of(peer, layer, point)[0, position] = sources[layer][0, position]
            logits = peer.lm_head.output[0, -1].save()
        effects[layer, position] = logits[answer] - logits[rival]
    return effects


def traced(model: ss.Model, point: str, layers: range) -> np.ndarray:
    return model.trace(CLEAN, CORRUPT, ANSWER, RIVAL, point=point, layers=layers).effects


def timed(run: Callable[[range], np.ndarray], layers: int) -> tuple[np.ndarray, float, float]:
    """The map, with its wall and CPU time, after one layer to warm up."""
    run(range(1))
    wall, cpu = time.perf_counter(), time.process_time()
    return run(range(layers)), time.perf_counter() - wall, time.process_time() - cpu


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.trace", description=__doc__.split("\n")[0])
    parser.add_argument("--points", nargs="+", default=["residual", "attention", "mlp"])
    parser.add_argument("--device")
    args = parser.parse_args()
    model = ss.load("gpt2", device=args.device)
    peer = nnsight.NNsight(ss.load("gpt2", device=args.device).network)  # its own, since nnsight hooks it
    print(f"{model}, nnsight {nnsight.__version__}, {torch.get_num_threads()} threads")
    print(
        "| Point | Cells | Largest difference | Steerscope | nnsight | Times as fast |\n" + "|---" * 6 + "|"
    )
    passed = True
    for point in args.points:
        ours, wall, cpu = timed(partial(traced, model, point), len(model.blocks))
        theirs, peer_wall, peer_cpu = timed(partial(loop_over_cells, peer, model, point), len(model.blocks))
        difference = np.abs(ours - theirs).max()
        print(
            f"| {point} | {ours.size} | {difference:.1e} | {wall:.2f} s (CPU {cpu:.2f}) "
            f"| {peer_wall:.2f} s (CPU {peer_cpu:.2f}) | {peer_wall / wall:.1f} (CPU {peer_cpu / cpu:.1f}) |"
        )
        passed &= difference <= TOLERANCE and peer_wall >= SPEED_UP * wall
    raise SystemExit(0 if passed else 1)


if __name__ == "__main__":
    main()
