import numpy as np
import pytest

import steerscope as ss
from steerscope.core.random_control import random_control

PAIRS = [ss.Pair("Well?", f"Yes, {n} is lovely", f"No to {n}") for n in range(4)]


@pytest.fixture(scope="module")
def direction(tiny_model):
    return tiny_model.direction(PAIRS, layer=1)


def test_the_raw_direction_adds_the_difference_of_means(tiny_model, direction):
    positive, negative = (
        tiny_model.capture(["Well?"] * 4, 1, "reply_mean", replies=[getattr(pair, side) for pair in PAIRS])[1]
        for side in ("positive", "negative")
    )
    [edit] = direction.raw.steer(2).edits
    np.testing.assert_allclose(edit.vector, (positive - negative).mean(0), atol=1e-5)
    assert direction.raw_lengths == {1: pytest.approx(np.linalg.norm(edit.vector))}


def test_it_survives_saving_algebra_and_transfer(tiny_model, padded_model, direction):
    other = tiny_model.directions(PAIRS[:2], "last").at(1, 2)
    mixed = ss.Direction.from_bytes((direction - other / 2).norm_matched().to_bytes())
    assert mixed.raw == direction.raw - other.raw / 2
    assert padded_model.transfer(direction).raw_lengths == direction.raw_lengths


def test_other_vectors_have_none(tiny_model, direction):
    trained = tiny_model.direction(PAIRS, layer=1, method="trained")
    for unknown in (trained, direction + ss.Direction({1: np.ones(128)}), random_control(direction, 0)):
        with pytest.raises(ss.SteerscopeError, match="raw length at layer 1 is not known"):
            _ = unknown.raw
