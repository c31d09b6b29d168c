import numpy as np
import pytest

from steerscope.reference import sum_sliders
from tests.support import golden
from tests.support.tiny import KINDS


@pytest.mark.parametrize("kind", KINDS)
def test_the_lens_is_the_recorded_one(kind):
    found, recorded = golden.lens_case(kind), golden.read(kind)
    assert found["ids"] == recorded["ids"]
    assert found["probs"] == pytest.approx(recorded["probs"], abs=2e-5)


def test_the_sum_that_the_browser_is_held_to_is_current():
    assert golden.sliders_case() == golden.read("sliders")


def test_sliders_on_one_layer_add_and_leave_the_others_alone():
    sliders = [(0.5, {1: np.array([2, 4])}), (-2, {1: np.array([1, 0]), 2: np.array([0, 3])})]
    assert sum_sliders(sliders, layers=3, hidden_size=2).tolist() == [[0, 0], [-1, 2], [0, -6]]
