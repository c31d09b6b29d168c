"""Whether one side of a slider beat its controls, and a sentence for visitors that says why."""

from dataclasses import dataclass

import numpy as np

from steerscope.evaluation.intervals import estimate
from steerscope.evaluation.results import Measure, Verdict

MIN_CASES = 8
MIN_SHARE = 0.5


@dataclass(frozen=True)
class Comparison:
    """Scores on the test set, one for each prompt or pair, at the strength that the search chose."""

    measure: Measure
    steered: np.ndarray
    unsteered: np.ndarray
    random: list[np.ndarray]
    prompted: np.ndarray | None

    def show(self, scores: np.ndarray) -> str:
        return self.measure.show(float(scores.mean()))


def decide(comparison: Comparison) -> tuple[Verdict, str]:
    """A side works if it shows in most replies, is ahead of every random direction, and clearly beats both
    no steering and the random directions' average. It need not beat a system prompt."""
    steered, random, show = comparison.steered, comparison.random, comparison.show
    if len(steered) < MIN_CASES:
        return "inconclusive", f"It was tested on only {len(steered)} cases, and {MIN_CASES} are needed."
    is_share = comparison.measure.is_share
    moved = (
        f"It shows in {show(steered)} of the replies, against {show(comparison.unsteered)} without steering"
        if is_share
        else f"The score goes from {show(comparison.unsteered)} to {show(steered)}"
    )
    if steered.mean() <= comparison.unsteered.mean():
        return "fails", f"{moved}, which is no gain."
    if matched := sum(steered.mean() <= scores.mean() for scores in random):
        return "fails", f"{moved}, but {matched} of {len(random)} random directions went as far."
    if is_share and steered.mean() < MIN_SHARE:
        return "fails", f"{moved}, which is less than half."
    if not all(_clearly_above_zero(steered - rival) for rival in (comparison.unsteered, np.mean(random, 0))):
        return "inconclusive", f"{moved}, which could be chance."
    best = max(random, key=np.mean)
    reason = f"{moved}. The best of {len(random)} random directions reaches {show(best)}."
    if comparison.prompted is not None and comparison.prompted.mean() > steered.mean():
        reason += f" A system prompt goes further, to {show(comparison.prompted)}."
    return "works", reason


def _clearly_above_zero(lead: np.ndarray) -> bool:
    interval = estimate(lead)
    return interval is not None and interval.low > 0
