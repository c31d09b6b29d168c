"""A calibration of the example slider on a tiny model, at the least effort that can reach a verdict."""

from dataclasses import replace
from pathlib import Path

import pytest

from steerscope.evaluation import Subject
from steerscope.evaluation.effort import Effort
from steerscope.methods.means import Recipe
from steerscope.methods.pairs import read_pairs

ROOT = Path(__file__).parents[2]
PIRATE_PAIRS = Path(__file__).with_name("pirate.csv")
PIRATE = Subject("pirate", read_pairs(PIRATE_PAIRS))
SLIGHT = Effort(
    recipes=(Recipe(steps=3),),
    strengths=(0.1, 0.3, 3.0),
    trained_strengths=(0.3, 10.0),
    development=4,
    test=8,
    questions=4,
    questioned_at_once=2,
    random_directions=5,
    inner_points=(),
)


def by_length(prompt, reply):
    """A tiny model writes nonsense, so its judge is arbitrary."""
    return len(reply) % 3 - 1


@pytest.fixture(scope="session")
def tiny_calibration(tiny_model):
    from steerscope.evaluation.calibrate import calibrate

    return calibrate(tiny_model, replace(PIRATE, judge=by_length), effort=SLIGHT)
