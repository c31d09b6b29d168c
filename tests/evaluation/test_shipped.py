"""The stored calibrations belong to today's data, settings and code, and show what the docs say of them."""

from itertools import product

import pytest

from steerscope.evaluation import Subject, calibration_key, find_calibration
from steerscope.evaluation.store import SHIPPED
from steerscope.methods.pairs import builtin_names, read_pairs
from steerscope.quantise import QuantisationSettings
from tests.support.calibrations import ROOT

# The fingerprint of SmolLM2-360M-Instruct's weights, and the digest of its config and tokenizer.
DEFAULT_MODEL = (
    "fd9777f78efee1be00c28f64367bbb3f75ac2382a76eb7b259b7a545f441602b/"
    "2f4fd5ac1b823330eaa1b122e26c4359c1a4cb2e831f3bdc618aa3183556c230"
)
EXAMPLE = ROOT / "examples/pirate"
SIDES = list(product(builtin_names(), (-1, 1)))
LEAST_SHARES = {"refusal": 0.9, "sentiment": 0.75, "formality": 0.75, "sycophancy": 0.75, "voice": 0.5}


def stored(subject):
    key = calibration_key(subject, DEFAULT_MODEL, QuantisationSettings().model_dump())
    found = find_calibration(key, EXAMPLE / "calibration")
    assert found, f"The calibration of {subject.name} is stale. docs/sliders.md says how to measure it again."
    return found


def test_the_built_ins_have_one_calibration_each_from_the_same_weights_and_baseline():
    found = [stored(Subject.builtin(name)) for name in builtin_names()]
    assert len(list(SHIPPED.iterdir())) == len(found)
    assert len({(calibration.weights, calibration.task) for calibration in found}) == 1
    assert all(calibration.data.test_prompts >= 48 and calibration.task.count >= 100 for calibration in found)


@pytest.mark.parametrize(("name", "sign"), SIDES)
def test_each_side_shows_in_most_replies(name, sign):
    side = stored(Subject.builtin(name)).sides[sign]
    assert side.at(side.tested).score.mean >= LEAST_SHARES[name]


@pytest.mark.parametrize(("name", "sign"), SIDES)
def test_each_side_works_and_leaves_the_model_able_to_answer(name, sign):
    found = stored(Subject.builtin(name))
    side = found.sides[sign]
    end = side.at(side.usable)
    assert side.verdict == "works" and end.looping.mean <= 0.1
    if (name, sign) != ("refusal", 1):
        assert side.task.mean >= found.task.mean - 0.1
        assert end.refusing.mean <= side.at(0).refusing.mean + 0.05


def test_the_drafted_example_works():
    assert stored(Subject("pirate", read_pairs(EXAMPLE / "pirate.csv"))).high.verdict == "works"
