import json
from pathlib import Path

import numpy as np
import pytest

from steerscope.core import Direction
from steerscope.core.random_control import random_control

GOLDEN = json.loads((Path(__file__).parents[2] / "fixtures/page/random-control.json").read_text())


def direction_of(sides):
    high, low = ({int(k): vector for k, vector in sides[name].items()} for name in ("vectors", "lowVectors"))
    return Direction(high, low_vectors=low)


@pytest.mark.parametrize("expected", GOLDEN["controls"], ids=lambda control: control["seed"])
def test_the_control_is_the_one_that_the_page_draws(expected):
    assert random_control(direction_of(GOLDEN), expected["seed"]) == direction_of(expected)


def test_the_control_points_one_way_and_keeps_every_length():
    control = random_control(direction_of(GOLDEN), 5)
    vectors = np.stack([control.vectors[1], control.vectors[4], control.low_vectors[4]])
    np.testing.assert_allclose(vectors @ vectors.T, np.outer([3, 13, 0.5], [3, 13, 0.5]), rtol=1e-5)
