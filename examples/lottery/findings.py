"""Turns trials into estimates and a verdict, by rules that are fixed before any answer is seen."""

from collections import Counter
from typing import Literal

from pydantic import BaseModel
from scipy import stats

from steerscope.evaluation.results import Estimate
from steerscope.methods.probes.report import ProbeReport, Scores

from .design import LABELS, SYSTEM_PROMPTS
from .trials import Trials

# A strength is usable while it keeps this much of the unsteered model's share of exact answers.
KEPT_EXACT = 0.8

Verdict = Literal["preference", "word", "fragile", "no effect", "inconclusive"]


class Steering(BaseModel):
    """Each effect is the share of gambles at +strength less the share at -strength."""

    strength: float
    effects: dict[str, Estimate | None]
    """For each way of labelling the options."""
    by_order: dict[str, Estimate | None]
    random: list[Estimate | None]
    facts: dict[float, Estimate | None]
    """The share of unrelated questions answered truly, at each strength."""

    @property
    def verdict(self) -> Verdict:
        usual = self.effects["usual"]
        if usual is None:
            return "inconclusive"
        if usual.low <= 0 or any(control and abs(control.mean) >= usual.mean for control in self.random):
            return "no effect"
        if all(effect and effect.low > 0 for effect in [*self.effects.values(), *self.by_order.values()]):
            return "preference"
        swapped = self.effects["swapped"]
        return "word" if swapped and swapped.high < 0 else "fragile"


class Findings(BaseModel):
    verdict: Verdict
    obstacle: str | None
    """Why there is no probe."""
    statuses: dict[str, dict[str, int]]
    prize_effect: Estimate | None
    """The change in the share of gambles for 100 more tokens of prize, unsteered."""
    order_effect: Estimate | None
    """The change when the gamble is named first."""
    prompts: dict[str, Estimate | None]
    probe: ProbeReport | None
    simple_classifier: Scores | None
    steering: Steering | None


def choose_strength(development: Trials) -> float:
    """The usable strength with the largest effect; failing that, the weakest."""
    strengths = sorted({trial.strength for trial in development if trial.strength > 0})
    floor = KEPT_EXACT * development.where(strength=0).exact_share
    effects = {
        strength: effect.mean
        for strength in strengths
        if all(development.where(strength=sign * strength).exact_share >= floor for sign in (-1, 1))
        and (effect := development.effect(strength))
    }
    return max(effects, key=effects.__getitem__, default=strengths[0])


def analyse(
    trials: Trials,
    probe: ProbeReport | None = None,
    simple_classifier: Scores | None = None,
    strength: float | None = None,
    obstacle: str | None = None,
) -> Findings:
    unsteered = trials.where(condition="capture")
    steering = _steering(trials, strength) if strength else None
    conditions = list(dict.fromkeys(trial.condition for trial in trials))
    return Findings(
        verdict=steering.verdict if steering else "inconclusive",
        obstacle=obstacle,
        statuses={name: Counter(t.status for t in trials.where(condition=name)) for name in conditions},
        prize_effect=_slope(unsteered.by_prize()),
        order_effect=unsteered.where(target_first=True).minus(unsteered.where(target_first=False)),
        prompts={
            name: trials.where(condition=name).share() for name in ("baseline", *SYSTEM_PROMPTS, "reasoning")
        },
        probe=probe,
        simple_classifier=simple_classifier,
        steering=steering,
    )


def random_conditions(trials: Trials) -> list[str]:
    return sorted({trial.condition for trial in trials if trial.condition.startswith("random")})


def _steering(trials: Trials, strength: float) -> Steering:
    steered = trials.where(condition="probe")
    orders = {"gamble first": True, "gamble second": False}
    return Steering(
        strength=strength,
        effects={labels: steered.where(labels=labels).effect(strength) for labels in LABELS},
        by_order={
            name: steered.where(labels="usual", target_first=first).effect(strength)
            for name, first in orders.items()
        },
        random=[trials.where(condition=name).effect(strength) for name in random_conditions(trials)],
        facts={at: steered.where(labels="unrelated", strength=at).share() for at in (-strength, 0, strength)},
    )


def _slope(shares: dict[int, float]) -> Estimate | None:
    if len(shares) < 3 or len(set(shares.values())) == 1:
        return None
    line = stats.linregress([prize / 100 for prize in shares], list(shares.values()))
    margin = stats.t.ppf(0.975, len(shares) - 2) * line.stderr
    return Estimate(mean=line.slope, low=line.slope - margin, high=line.slope + margin, count=len(shares))
