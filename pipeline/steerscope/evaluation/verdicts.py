"""Whether one side of a slider beat its controls, and a sentence that says why."""

from dataclasses import dataclass

import numpy as np

from steerscope.evaluation.intervals import estimate
from steerscope.evaluation.results import Measure, Verdict

MIN_JUDGED = 8
MIN_HEADROOM = 0.1


@dataclass(frozen=True)
class Contest:
    """Scores on the test set, one for each prompt or pair, at the end of one side's usable range."""

    measure: Measure
    sign: int
    steered: np.ndarray
    unsteered: np.ndarray
    opposite: np.ndarray
    random: list[np.ndarray]
    prompted: np.ndarray

    def lead(self, rival: np.ndarray) -> np.ndarray:
        """How much further the slider went than a rival, prompt by prompt."""
        return self.sign * (self.steered - rival)

    def show(self, scores: np.ndarray) -> str:
        return self.measure.show(_mean(scores))


def decide(contest: Contest) -> tuple[Verdict, str]:
    """A side works if it clearly beats zero, the other sign and the average random direction, and is ahead
    of every single random one. A system prompt that does better is reported, but is no fault of the side."""
    effect = estimate(contest.lead(contest.unsteered))
    if effect is None or effect.count < MIN_JUDGED:
        return "inconclusive", (
            f"Only {effect.count if effect else 'one or none'} of the test cases could be judged, and "
            f"{MIN_JUDGED} are needed. Give it at least twenty different pairs, and thirty prompts if any."
        )
    start = _mean(contest.unsteered)
    if contest.measure.is_share and (1 - start if contest.sign > 0 else start) < MIN_HEADROOM:
        return "inconclusive", (
            f"The score is {contest.show(contest.unsteered)} without steering, which leaves no room to show "
            "an effect. Give it prompts on which the model starts nearer the other end."
        )
    moved = f"The score goes from {contest.show(contest.unsteered)} to {contest.show(contest.steered)}"
    if effect.mean <= 0:
        return "fails", f"{moved}, which is no gain."
    random = [scores for scores in contest.random if not np.isnan(scores).all()]
    if matched := sum(_mean(contest.lead(scores)) <= 0 for scores in random):
        return "fails", f"{moved}, but {matched} of {len(random)} random directions went as far."
    average = np.ma.masked_invalid(contest.random).mean(axis=0).filled(np.nan)
    if not all(
        _clearly_ahead(contest.lead(rival)) for rival in (contest.unsteered, contest.opposite, average)
    ):
        return "inconclusive", f"{moved}, which could be chance. More pairs and prompts would settle it."
    reason = f"{moved}, further than all {len(random)} random directions."
    if _mean(contest.lead(contest.prompted)) < 0:
        reason += f" A system prompt goes further still, to {contest.show(contest.prompted)}."
    return "works", reason


def _clearly_ahead(lead: np.ndarray) -> bool:
    interval = estimate(lead)
    return interval is not None and interval.low > 0


def _mean(scores: np.ndarray) -> float:
    judged = scores[~np.isnan(scores)]
    return float(judged.mean()) if judged.size else np.nan
