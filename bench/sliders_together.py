"""How often two calibrated sliders stay coherent together, by the sum of their shares of their limits.

python bench/sliders_together.py [site.toml]
"""

import sys
from collections.abc import Iterator, Sequence
from itertools import combinations, product
from pathlib import Path

from steerscope.evaluation import Calibration, Subject
from steerscope.evaluation.candidates import Candidate
from steerscope.evaluation.subject import general
from steerscope.evaluation.trials import UNSTEERED, Setting, Trials
from steerscope.model import Model
from steerscope.steering import Direction

LOADS = (1.0, 1.5, 2.0)
PROMPTS = 16


def measure(model: Model, sliders: Sequence[tuple[Subject, Calibration]]) -> Iterator[str]:
    limits = [_at_limits(model, *slider) for slider in sliders]
    mixtures = [(a + b) / 2 for first, second in combinations(limits, 2) for a, b in product(first, second)]
    trials = Trials(model, sliders[0][1].repetition_penalty)
    for load in LOADS:
        settings = [Setting(Candidate(mixture), load) for mixture in mixtures]
        unsteered, *steered = trials.fluency([UNSTEERED, *settings], general().prompts[:PROMPTS])
        coherent = sum(fluency.is_coherent(unsteered) for fluency in steered)
        yield f"Shares that sum to {load:g}: {coherent} of {len(steered)} mixtures are coherent"


def _at_limits(model: Model, subject: Subject, calibration: Calibration) -> list[Direction]:
    direction = subject.direction or model.directions(subject.pairs, calibration.pooling or "mean")
    sides = (calibration.low, calibration.high)
    return [direction.at(*calibration.layers) * side.coherent for side in sides if side.coherent]


def main(config: str = "site.toml") -> None:
    from steerscope.site.project import open_project
    from steerscope.site.sliders import stored_calibration

    project = open_project(Path(config))
    sliders = [
        (subject, calibration)
        for subject in project.subjects
        if (calibration := stored_calibration(subject, project.shipped, project.calibration_folder))
    ]
    if len(sliders) < 2:
        sys.exit(f"{config} needs two calibrated sliders. Run `steerscope calibrate` first.")
    for line in measure(project.shipped.model, sliders):
        print(line)


if __name__ == "__main__":
    main(*sys.argv[1:])
