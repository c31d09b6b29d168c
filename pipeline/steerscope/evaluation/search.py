"""Chooses layer, pooling and range. It sees only the development set.

A cheap screen with no generation picks finalists. Each then climbs a ladder of strengths, both ways, until
its replies stop being coherent. The one that moves the judge furthest before that point wins.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from steerscope.evaluation.candidates import Candidate
from steerscope.evaluation.coherence import SEARCH_PERPLEXITY_RATIO
from steerscope.evaluation.judges import Judge
from steerscope.evaluation.trials import UNSTEERED, Setting, Trials

SCREEN_STRENGTH = 0.3
# A track runs this far past the first incoherent strength, so that a visitor can see the text fall apart.
OVERSHOOT = 1.4


@dataclass(eq=False)
class Climb:
    """One side of one candidate."""

    candidate: Candidate
    sign: int
    gains: dict[float, float] = field(default_factory=dict)
    """For each coherent strength, from the weakest, how far the judge's score moved this side's way."""
    broke_at: float | None = None

    @property
    def coherent(self) -> float:
        return max(self.gains, key=abs, default=0.0)

    @property
    def limit(self) -> float:
        return float(f"{OVERSHOOT * self.broke_at:.2g}") if self.broke_at else self.coherent

    @property
    def usable(self) -> float:
        """Where the effect first peaks, since going further only costs fluency."""
        if max(self.gains.values(), default=0) <= 0:
            return self.coherent
        return max(self.gains, key=self.gains.__getitem__)

    @property
    def gain(self) -> float:
        return self.gains.get(self.usable, 0.0)


@dataclass(frozen=True)
class Range:
    low: Climb
    high: Climb

    @property
    def candidate(self) -> Candidate:
        return self.high.candidate

    @property
    def merit(self) -> float:
        return self.low.gain + self.high.gain


def screen(candidates: Sequence[Candidate], preference: Judge, count: int) -> list[Candidate]:
    """Those whose two signs pull the preference between held-out replies furthest apart.

    Each pooling's best goes through, because this score says little about which of them writes better.
    """
    settings = [Setting(candidate, sign * SCREEN_STRENGTH) for candidate in candidates for sign in (-1, 1)]
    means = np.mean(preference.scores(settings, "development"), axis=1)
    ranked = [candidates[index] for index in np.argsort(means[::2] - means[1::2], kind="stable")]
    leaders = {candidate.pooling: candidate for candidate in reversed(ranked)}.values()
    return sorted(ranked, key=lambda candidate: candidate not in leaders)[:count]


def explore(
    finalists: Sequence[Candidate],
    trials: Trials,
    judge: Judge | None,
    prompts: Sequence[str],
    ladder: Sequence[float],
) -> list[Range]:
    """The finalists' ranges, best first. All climb together, so that each rung is one wide batch."""
    ranges = [Range(Climb(candidate, -1), Climb(candidate, 1)) for candidate in finalists]
    climbing = [climb for both in ranges for climb in (both.low, both.high)]
    for fraction in ladder:
        settings = {c: Setting(c.candidate, c.sign * c.candidate.strength(fraction)) for c in climbing}
        unsteered, *steered = trials.fluency([UNSTEERED, *settings.values()], prompts)
        for climb, fluency in zip(climbing, steered, strict=True):
            if not fluency.is_coherent(unsteered, SEARCH_PERPLEXITY_RATIO):
                climb.broke_at = settings.pop(climb).strength
        if not (climbing := list(settings)):
            break
        for climb, shift in zip(climbing, _shifts(judge, list(settings.values())), strict=True):
            climb.gains[settings[climb].strength] = climb.sign * shift
    return sorted(ranges, key=lambda both: -both.merit)


def _shifts(judge: Judge | None, settings: Sequence[Setting]) -> list[float]:
    """A reply that the judge sets aside counts as no change, so refusing is no way to win."""
    if judge is None:
        return [0.0] * len(settings)
    unsteered, *steered = judge.scores([UNSTEERED, *settings], "development")
    return [float(np.nan_to_num(scores - unsteered).mean()) for scores in steered]
