"""How often two calibrated sliders stay coherent together, by the sum of their shares of their limits.

python bench/sliders_together.py [site.toml]
"""

import math
import sys
from collections.abc import Iterator, Sequence
from itertools import combinations, product
from pathlib import Path

from steerscope.api import Model
from steerscope.core import Direction
from steerscope.evaluation import Calibration, Subject
from steerscope.evaluation.candidates import Candidate
from steerscope.evaluation.conduct import Standard
from steerscope.evaluation.subject import ordinary_requests
from steerscope.evaluation.trials import UNSTEERED, Setting, Trials

LOADS = (0.5, 1.0, 1.5, 2.0)
PROMPTS = 16
# A mixture has no examples of its own, so it gets the highest limit on perplexity that a side can have.
STANDARD = Standard(perplexity=math.inf)


def measure(model: Model, sliders: Sequence[tuple[Subject, Calibration]]) -> Iterator[str]:
    limits = [_at_limits(*slider) for slider in sliders]
    mixtures = [(a + b) / 2 for first, second in combinations(limits, 2) for a, b in product(first, second)]
    trials, prompts = Trials(model), ordinary_requests("development")[:PROMPTS]
    for load in LOADS:
        settings = [Setting(Candidate(mixture), load) for mixture in mixtures]
        unsteered, *steered = trials.conduct([UNSTEERED, *settings], prompts)
        coherent = sum(not conduct.incoherence(unsteered, STANDARD) for conduct in steered)
        yield f"Shares that sum to {load:g}: {coherent} of {len(steered)} mixtures are coherent"


def _at_limits(subject: Subject, calibration: Calibration) -> list[Direction]:
    direction = calibration.direction or subject.direction
    assert direction
    return [direction.side(sign) * side.coherent for sign, side in calibration.sides.items() if side.coherent]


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
