"""Times reading pairs and fitting a probe, at a usual size and at ten times that.

python -m bench.directions
"""

import csv
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from steerscope.core import Capture, CaptureSpec, ModelIdentity
from steerscope.methods.pairs import read_pairs
from steerscope.methods.probes import Probe

MODEL = ModelIdentity("generated", None, "0" * 64, layers=32, hidden_size=960)
SPEC = CaptureSpec(layers=(12, 16, 20))


def reading_pairs(count: int, folder: Path) -> Callable[[], object]:
    rows = ([f"Question {n}?", "Yes, gladly. " * 10, "No, never. " * 10] for n in range(count))
    with (folder / "pairs.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["prompt", "positive", "negative"], *rows])
    return partial(read_pairs, folder / "pairs.csv")


def fitting_a_probe(count: int) -> Callable[[], object]:
    rows = np.random.default_rng(0).normal(size=(count, 1, 3, MODEL.hidden_size)).astype(np.float32)
    captures = [Capture.from_residuals(row, 1, SPEC, MODEL, str(n)) for n, row in enumerate(rows)]
    return partial(Probe.fit, Capture.concatenate(captures), rows[:, 0, 1, :8].sum(axis=-1) > 0)


def report(name: str, work: Callable[[], object]) -> None:
    started = time.perf_counter()
    work()
    print(f"{name}: {time.perf_counter() - started:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for pairs in (1_000, 10_000, 100_000):
            report(f"read_pairs, {pairs} pairs", reading_pairs(pairs, Path(scratch)))
    fitting_a_probe(20)()  # imports scikit-learn
    for texts in (200, 2_000):
        report(f"Probe.fit, {texts} texts, 3 layers of 960", fitting_a_probe(texts))
