"""Means with 95% intervals. A score that is NaN was set aside by its judge."""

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
    judged = scores[~np.isnan(scores)]
    if judged.size < 2:
        return None
    if is_share:
        return share(judged)
    mean, margin = judged.mean(), stats.t.ppf(0.975, judged.size - 1) * stats.sem(judged)
    return Estimate(mean=mean, low=mean - margin, high=mean + margin, count=judged.size)
