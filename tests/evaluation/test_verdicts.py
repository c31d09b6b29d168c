import numpy as np
import pytest

from steerscope.evaluation.results import Measure
from steerscope.evaluation.verdicts import Comparison, decide


def verdict(steered=18, unsteered=4, prompted=12, random=(3, 4, 5, 6, 7), total=20):
    def hits(count):
        return (np.arange(total) < count).astype(float)

    measure = Measure(name="", method="", is_share=True)
    return decide(
        Comparison(measure, hits(steered), hits(unsteered), list(map(hits, random)), hits(prompted))
    )


@pytest.mark.parametrize(
    ("changes", "expected", "why"),
    [
        ({}, "works", "The best of 5 random directions reaches 35%"),
        ({"prompted": 20}, "works", "A system prompt goes further"),
        ({"steered": 3}, "fails", "no gain"),
        ({"steered": 9}, "fails", "less than half"),
        ({"random": [3, 4, 5, 6, 19]}, "fails", "1 of 5 random directions went as far"),
        ({"steered": 12, "unsteered": 10}, "inconclusive", "could be chance"),
        ({"total": 6}, "inconclusive", "only 6 cases"),
    ],
)
def test_a_side_works_only_if_it_shows_and_beats_its_controls(changes, expected, why):
    found, reason = verdict(**changes)
    assert found == expected and why in reason
