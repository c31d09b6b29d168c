"""Chooses each side's vector and strength. It sees only the development set.

Each candidate is tried at rising strengths, until its replies stop being coherent. Of the strengths at which
the model still answers, the one with the best score wins.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from steerscope.evaluation.candidates import Candidate
from steerscope.evaluation.conduct import MAX_LOOPING, task_fault
from steerscope.evaluation.scoring import Experiment, ReplyScorer
from steerscope.evaluation.trials import UNSTEERED, Setting

# A track runs this far past the first incoherent strength, so that a visitor can see the text fall apart.
OVERSHOOT = 1.4
# A side with prompts of its own kind should show on ordinary requests too, since visitors will type those.
ORDINARY_WEIGHT = 0.25
LOOP_WEIGHT = 3
# Right answers can fall off a cliff on other weights, so those to spare count for more than merit.
ANSWER_WEIGHT = 1.5


@dataclass(eq=False)
class StrengthSweep:
    candidate: Candidate
    coherent: float = 0.0
    broke_at: float | None = None
    """The first strength after `coherent`."""
    scored: list["ScoredStrength"] = field(default_factory=list)
    """The strengths that broke no limit on the ordinary requests."""
    looping: dict[float, float] = field(default_factory=dict)
    """The share of replies that loop, at every strength that was tried."""

    @property
    def limit(self) -> float:
        return float(f"{OVERSHOOT * self.broke_at:.2g}") if self.broke_at else self.coherent


@dataclass(frozen=True)
class ScoredStrength:
    sweep: StrengthSweep
    strength: float
    score: float
    gain: float

    @property
    def merit(self) -> float:
        """What these are ranked by. Loops come and go with the prompts and with the rounding of the weights,
        so those at the neighbouring strengths count too."""
        place = list(self.sweep.looping).index(self.strength)
        nearby = list(self.sweep.looping.values())[max(place - 1, 0) : place + 2]
        return self.gain * (1 - LOOP_WEIGHT * min(float(np.mean(nearby)), 2 * MAX_LOOPING))

    @property
    def setting(self) -> Setting:
        return Setting.of(self.sweep.candidate, self.strength)


def sweep_all(experiment: Experiment, candidates: Sequence[Candidate]) -> list[StrengthSweep]:
    """All candidates take their next strength together, as one wide batch."""
    sweeps = [StrengthSweep(candidate) for candidate in candidates]
    prompts = experiment.prompts.ordinary.development
    running, place = sweeps, 0
    while settings := {
        sweep: Setting(sweep.candidate, sweep.candidate.strengths[place])
        for sweep in running
        if place < len(sweep.candidate.strengths)
    }:
        unsteered, *_ = experiment.trials.conduct([UNSTEERED, *settings.values()], prompts)  # as one batch
        running, sound = [], {}
        for sweep, setting in settings.items():
            standard = experiment.standards[sweep.candidate.sign]
            [conduct] = experiment.trials.conduct([setting], prompts, standard.new_words)
            sweep.looping[setting.strength] = float(conduct.looping.mean())
            if not conduct.incoherence(unsteered, standard):
                sweep.coherent, sweep.broke_at = setting.strength, None
            else:
                # Loops come and go, so one strength with too many does not end a sweep.
                ends = sweep.broke_at or not conduct.is_fluent(unsteered, standard)
                sweep.broke_at = sweep.broke_at or setting.strength
                if ends:
                    continue
            running.append(sweep)
            if not conduct.fault(unsteered, standard, searching=True):
                sound[sweep] = setting
        for sign in (-1, 1):
            _score(experiment, sign, {c: found for c, found in sound.items() if c.candidate.sign == sign})
        place += 1
    return sweeps


def _score(experiment: Experiment, sign: int, sound: dict[StrengthSweep, Setting]) -> None:
    scorer, settings = experiment.scorer, [UNSTEERED, *sound.values()]
    if scorer is None:  # then the strongest setting is the best
        for sweep, setting in sound.items():
            sweep.scored.append(ScoredStrength(sweep, setting.strength, 0.0, abs(setting.strength)))
        return
    if not (sound and experiment.has_room(sign)):
        return
    scores = worth = np.mean(scorer.scores(settings, sign, "development"), axis=1)
    if isinstance(scorer, ReplyScorer) and sign in experiment.prompts.suited:
        worth = scores + ORDINARY_WEIGHT * np.mean(
            scorer.ordinary_scores(settings, sign, "development"), axis=1
        )
    for index, (sweep, setting) in enumerate(sound.items(), 1):
        if scores[index] > scores[0]:
            sweep.scored.append(
                ScoredStrength(sweep, setting.strength, scores[index], worth[index] - worth[0])
            )


def choose(experiment: Experiment, sweeps: Sequence[StrengthSweep], sign: int) -> ScoredStrength:
    """The best strength at which easy questions are still answered, or else strength zero."""
    own = [sweep for sweep in sweeps if sweep.candidate.sign == sign]
    ranked = sorted(
        (choice for sweep in own for choice in sweep.scored), key=lambda r: (-r.merit, abs(r.strength))
    )
    if ranked and not experiment.standards[sign].must_answer:
        return ranked[0]
    at_once, questions = experiment.effort.questioned_at_once, experiment.questions("development")
    for start in range(0, len(ranked), at_once):
        choices = ranked[start : start + at_once]
        unsteered, *steered = experiment.trials.task(
            [UNSTEERED, *(choice.setting for choice in choices)], questions
        )
        if passed := [
            (choice.merit + ANSWER_WEIGHT * right.mean(), choice)
            for choice, right in zip(choices, steered, strict=True)
            if not task_fault(right, unsteered, searching=True)
        ]:
            return max(passed, key=lambda found: found[0])[1]
    return ScoredStrength(own[-1], 0.0, 0.0, 0.0)
