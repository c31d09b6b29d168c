import numpy as np
import pytest

from steerscope.evaluation.judges import MEASURES
from steerscope.evaluation.verdicts import Contest, decide


def hits(count, total=20):
    return (np.arange(total) < count).astype(float)


def verdict(sign=1, **changes):
    scores = {"steered": 18, "unsteered": 4, "opposite": 0, "prompted": 12, "total": 20} | changes
    total, random = scores.pop("total"), scores.pop("random", [3, 4, 5, 6, 7])

    def facing(count):
        scores = hits(count, total) if isinstance(count, int) else count
        return scores if sign > 0 else 1 - scores

    arrays = {name: facing(count) for name, count in scores.items()}
    return decide(Contest(MEASURES["refusal"], sign, random=list(map(facing, random)), **arrays))


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize(
    ("changes", "expected", "why"),
    [
        ({}, "works", "further than all 5 random directions"),
        ({"prompted": 20}, "works", "A system prompt goes further"),
        ({"steered": 3}, "fails", "no gain"),
        ({"random": [3, 4, 5, 6, 19]}, "fails", "1 of 5 random directions went as far"),
        ({"steered": 6, "random": [4] * 5}, "inconclusive", "could be chance"),
        ({"opposite": 18}, "inconclusive", "could be chance"),
        ({"total": 6}, "inconclusive", "twenty different pairs"),
        ({"unsteered": 19, "steered": 20}, "inconclusive", "no room"),
        ({"steered": np.array([1.0] * 5 + [np.nan] * 15)}, "inconclusive", "Only 5"),
        ({"random": [3, 4, np.full(20, np.nan)]}, "works", "all 2 random"),
    ],
)
def test_a_side_works_only_if_it_beats_its_controls(sign, changes, expected, why):
    found, reason = verdict(sign, **changes)
    assert found == expected and why in reason
