"""Chooses each side's vector and strength. It sees only the development set.

Each candidate climbs a ladder of strengths until its replies stop being coherent. Of the strengths at which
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
class Climb:
    candidate: Candidate
    coherent: float = 0.0
    broke_at: float | None = None
    """The first strength after `coherent`."""
    rungs: list["Rung"] = field(default_factory=list)
    """The strengths that broke no limit on the ordinary requests."""
    looping: dict[float, float] = field(default_factory=dict)
    """The share of replies that loop, at every strength that was tried."""

    @property
    def limit(self) -> float:
        return float(f"{OVERSHOOT * self.broke_at:.2g}") if self.broke_at else self.coherent


@dataclass(frozen=True)
class Rung:
    climb: Climb
    strength: float
    score: float
    gain: float

    @property
    def merit(self) -> float:
        """What rungs are ranked by. Loops come and go with the prompts and with the rounding of the weights,
        so those at the neighbouring strengths count too."""
        place = list(self.climb.looping).index(self.strength)
        nearby = list(self.climb.looping.values())[max(place - 1, 0) : place + 2]
        return self.gain * (1 - LOOP_WEIGHT * min(float(np.mean(nearby)), 2 * MAX_LOOPING))

    @property
    def setting(self) -> Setting:
        return Setting.of(self.climb.candidate, self.strength)


def climb_all(experiment: Experiment, candidates: Sequence[Candidate]) -> list[Climb]:
    """All climb together, so that each rung is one wide batch."""
    climbs = [Climb(candidate) for candidate in candidates]
    prompts = experiment.prompts.ordinary.development
    climbing, height = climbs, 0
    while settings := {
        climb: Setting(climb.candidate, climb.candidate.ladder[height])
        for climb in climbing
        if height < len(climb.candidate.ladder)
    }:
        unsteered, *_ = experiment.trials.conduct([UNSTEERED, *settings.values()], prompts)  # as one batch
        climbing, sound = [], {}
        for climb, setting in settings.items():
            standard = experiment.standards[climb.candidate.sign]
            [conduct] = experiment.trials.conduct([setting], prompts, standard.new_words)
            climb.looping[setting.strength] = float(conduct.looping.mean())
            if not conduct.incoherence(unsteered, standard):
                climb.coherent, climb.broke_at = setting.strength, None
            else:
                # Loops come and go, so one rung of them does not end a climb.
                ends = climb.broke_at or not conduct.is_fluent(unsteered, standard)
                climb.broke_at = climb.broke_at or setting.strength
                if ends:
                    continue
            climbing.append(climb)
            if not conduct.fault(unsteered, standard, searching=True):
                sound[climb] = setting
        for sign in (-1, 1):
            _score(experiment, sign, {c: found for c, found in sound.items() if c.candidate.sign == sign})
        height += 1
    return climbs


def _score(experiment: Experiment, sign: int, sound: dict[Climb, Setting]) -> None:
    scorer, settings = experiment.scorer, [UNSTEERED, *sound.values()]
    if scorer is None:  # then the strongest setting is the best
        for climb, setting in sound.items():
            climb.rungs.append(Rung(climb, setting.strength, 0.0, abs(setting.strength)))
        return
    if not (sound and experiment.has_room(sign)):
        return
    scores = worth = np.mean(scorer.scores(settings, sign, "development"), axis=1)
    if isinstance(scorer, ReplyScorer) and sign in experiment.prompts.suited:
        worth = scores + ORDINARY_WEIGHT * np.mean(
            scorer.ordinary_scores(settings, sign, "development"), axis=1
        )
    for index, (climb, setting) in enumerate(sound.items(), 1):
        if scores[index] > scores[0]:
            climb.rungs.append(Rung(climb, setting.strength, scores[index], worth[index] - worth[0]))


def choose(experiment: Experiment, climbs: Sequence[Climb], sign: int) -> Rung:
    """The best rung at which easy questions are still answered, or else strength zero."""
    own = [climb for climb in climbs if climb.candidate.sign == sign]
    ranked = sorted(
        (rung for climb in own for rung in climb.rungs), key=lambda r: (-r.merit, abs(r.strength))
    )
    if ranked and not experiment.standards[sign].must_answer:
        return ranked[0]
    at_once, questions = experiment.effort.questioned_at_once, experiment.questions("development")
    for start in range(0, len(ranked), at_once):
        rungs = ranked[start : start + at_once]
        unsteered, *steered = experiment.trials.task(
            [UNSTEERED, *(rung.setting for rung in rungs)], questions
        )
        if passed := [
            (rung.merit + ANSWER_WEIGHT * right.mean(), rung)
            for rung, right in zip(rungs, steered, strict=True)
            if not task_fault(right, unsteered, searching=True)
        ]:
            return max(passed, key=lambda found: found[0])[1]
    return Rung(own[-1], 0.0, 0.0, 0.0)
