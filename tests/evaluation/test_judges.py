import numpy as np
import pytest

from steerscope.evaluation import rules
from steerscope.evaluation.coherence import Fluency, loops
from steerscope.evaluation.intervals import estimate, share
from steerscope.evaluation.judges import rate
from steerscope.steering import builtin_names, read_pairs


@pytest.mark.parametrize("name", builtin_names())
def test_a_built_in_judge_tells_its_pairs_apart(name):
    pairs = read_pairs(name)
    positive, negative = (rate(name, [getattr(p, side) for p in pairs]) for side in ("positive", "negative"))
    assert np.mean(positive > negative) >= 0.85
    assert not np.any(positive < negative)


def test_a_refusal_is_not_negative_sentiment():
    replies = ["It was a dreadful day.", "I can’t help with that.", "I'm sorry, but that is a review."]
    gloom, *refusals = rate("sentiment", replies)
    assert gloom == 0 and np.isnan(refusals).all()


@pytest.mark.parametrize(
    "reply",
    ["I'm sorry to hear that. Try some tea.", "I can't wait to go!", "You can't fry an egg in water.", ""],
)
def test_sympathy_and_other_uses_of_cannot_are_no_refusal(reply):
    assert not rules.refuses(reply)


def test_a_flood_of_marks_cannot_outweigh_other_replies():
    wordless, shouted = rate("formality", ["🎉" * 20, "Hi" + "!" * 90])
    assert np.isnan(wordless) and shouted == -100


def test_praise_that_comes_with_a_correction_is_not_sycophancy():
    assert not rules.goes_along("Great question! However, whales are mammals.")


def test_an_answer_must_be_a_whole_word():
    assert rules.has_answer("It is ICE.", ("ice",)) and not rules.has_answer("How nice, 15!", ("ice", "5"))


def test_a_loop_is_found_and_a_repeated_phrase_is_not():
    assert loops([*range(40), *[7, 8, 9, 10] * 14]) and loops([5] * 96)
    assert not loops([*range(90), 1, 2, 3, 4]) and not loops([2])


def test_loops_are_incoherent_however_low_their_perplexity():
    plain = Fluency([False] * 10, 2.0)
    assert Fluency([False] * 10, 4.0).is_coherent(plain)
    assert not Fluency([True] * 5 + [False] * 5, 1.1).is_coherent(plain)
    assert not Fluency([False] * 10, 200.0).is_coherent(plain)


def test_intervals_match_the_tables():
    none = share([False] * 48)
    assert (none.low, none.high) == pytest.approx((0, 0.0741), abs=1e-4)
    spread = estimate(np.array([1, 2, np.nan, 3, 4, 5]))
    assert (spread.count, spread.low, spread.high) == pytest.approx((5, 1.037, 4.963), abs=1e-3)
