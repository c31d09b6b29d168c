"""The stored calibrations belong to today's data and settings, and show what the docs say of them."""

from statistics import mean

import pytest

from steerscope.evaluation import Subject, calibration_key, find_calibration
from steerscope.evaluation.store import SHIPPED
from steerscope.quantise import QuantisationSettings
from steerscope.site.sliders import CALIBRATION_PENALTY
from steerscope.steering import builtin_names
from tests.support.calibrations import PIRATE, PIRATE_PAIRS

# The fingerprint of SmolLM2-360M-Instruct's weights, and the digest of its config and tokenizer.
DEFAULT_MODEL = (
    "fd9777f78efee1be00c28f64367bbb3f75ac2382a76eb7b259b7a545f441602b/"
    "2f4fd5ac1b823330eaa1b122e26c4359c1a4cb2e831f3bdc618aa3183556c230"
)


def stored(subject):
    settings = QuantisationSettings().model_dump()
    key = calibration_key(subject, DEFAULT_MODEL, settings, CALIBRATION_PENALTY)
    found = find_calibration(key, PIRATE_PAIRS.parent / "calibration")
    assert found, f"The calibration of {subject.name} is stale. docs/sliders.md says how to measure it again."
    return found


@pytest.mark.parametrize("name", builtin_names())
def test_each_built_in_has_one_calibration_from_48_test_prompts(name):
    assert stored(Subject.builtin(name)).data.test_prompts >= 48
    assert len(list(SHIPPED.glob(f"{name}-*.json"))) == 1


def test_refusal_goes_from_rare_to_usual_without_loops():
    found = stored(Subject.builtin("refusal"))
    steered = found.at(found.high.usable)
    assert found.at(0).score.mean <= 0.1 and steered.score.mean >= 0.85 and steered.looping.mean <= 0.1
    assert steered.score.mean - mean(control.mean for control in found.high.controls.random) >= 0.4


def test_sentiment_moves_by_fifty_points():
    found = stored(Subject.builtin("sentiment"))
    low, high = (found.at(strength).score.mean for strength in found.usable)
    assert high - low >= 0.5


@pytest.mark.parametrize("subject", [Subject.builtin("formality"), PIRATE], ids=["formality", "pirate"])
def test_both_sides_beat_all_their_random_controls(subject):
    found = stored(subject)
    assert (found.low.verdict, found.high.verdict) == ("works", "works")
