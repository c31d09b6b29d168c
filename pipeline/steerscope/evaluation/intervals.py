"""Means with 95% intervals."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from steerscope.evaluation.results import Estimate


def share(outcomes: ArrayLike) -> Estimate:
    """Wilson's interval, which stays honest at 0% and 100%."""
    hits = np.asarray(outcomes, dtype=bool)
    interval = stats.binomtest(int(hits.sum()), hits.size).proportion_ci(method="wilson")
    return Estimate(mean=hits.mean(), low=interval.low, high=interval.high, count=hits.size)


def estimate(scores: np.ndarray, is_share: bool = False) -> Estimate | None:
    """Student's interval, unless the scores are a share. Nothing, for fewer than two."""
    if scores.size < 2:
        return None
    if is_share:
        return share(scores)
    mean, margin = scores.mean(), stats.t.ppf(0.975, scores.size - 1) * stats.sem(scores)
    return Estimate(mean=mean, low=mean - margin, high=mean + margin, count=scores.size)
