"""A short run of stored calibrations on the weights at hand, which differ a little between machines."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from steerscope.evaluation.results import Calibration, Estimate, Result
from steerscope.evaluation.subject import Subject

if TYPE_CHECKING:
    from steerscope.api import Model
    from steerscope.core import Direction

PROMPTS = 8
QUESTIONS = 24


class SideCheck(Result):
    score: Estimate | None
    task: Estimate
    holds: bool
    """False only for a result that chance does not explain."""


class Check(Result):
    task: Estimate
    """The easy questions, unsteered: the one baseline of all sliders."""
    sides: dict[str, dict[int, SideCheck]]
    """By slider and sign, for each side that has a usable range."""


def check_calibrations(
    model: "Model", sliders: Mapping[str, tuple[Subject, Calibration, "Direction"]]
) -> Check:
    from steerscope.evaluation.candidates import Candidate
    from steerscope.evaluation.conduct import MAX_TASK_FALL
    from steerscope.evaluation.effort import STANDARD
    from steerscope.evaluation.intervals import estimate, share
    from steerscope.evaluation.scoring import Experiment
    from steerscope.evaluation.subject import easy_questions
    from steerscope.evaluation.trials import UNSTEERED, Setting, Trials

    trials, questions = Trials(model), dict(list(easy_questions("test").items())[:QUESTIONS])
    settings = {
        (name, sign): Setting(Candidate(direction), side.usable)
        for name, (_, calibration, direction) in sliders.items()
        for sign, side in calibration.sides.items()
        if side.usable
    }
    experiments = {
        name: Experiment.of(trials, subject, replace(STANDARD, test=PROMPTS))
        for name, (subject, *_) in sliders.items()
    }
    # Sides that share their prompts run as one wide batch, which a CPU does several times as fast.
    sharing: dict[tuple[str, ...], list[Setting]] = defaultdict(lambda: [UNSTEERED])
    for (name, sign), setting in settings.items():
        sharing[tuple(experiments[name].prompts.scored(sign).test)].append(setting)
    for prompts, together in sharing.items():
        trials.replies(together, prompts)
    baseline, *tasks = map(share, trials.task([UNSTEERED, *settings.values()], questions))
    sides: dict[str, dict[int, SideCheck]] = {name: {} for name in sliders}
    for ((name, sign), setting), task in zip(settings.items(), tasks, strict=True):
        scorer, (_, calibration, _) = experiments[name].scorer, sliders[name]
        side, measure, score = calibration.sides[sign], calibration.measure, None
        # Other weights can give pairs another kind of score, which cannot be compared with the stored one.
        if scorer and (measure is None or scorer.measure.is_share == measure.is_share):
            score = estimate(scorer.scores([setting], sign, "test")[0], scorer.measure.is_share)
        expected = side.at(side.usable).score
        weaker = score and expected and score.high < expected.low
        spoilt = side.must_answer and task.high < baseline.mean - MAX_TASK_FALL
        sides[name][sign] = SideCheck(score=score, task=task, holds=not (weaker or spoilt))
    return Check(task=baseline, sides=sides)
