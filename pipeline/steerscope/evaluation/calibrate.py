"""Calibration from start to finish: fit and train, search on the development set, report on the test set."""

from collections.abc import Sequence
from dataclasses import replace

from steerscope import progress
from steerscope.api import Model
from steerscope.errors import SteerscopeError
from steerscope.evaluation.candidates import candidates
from steerscope.evaluation.effort import STANDARD, Effort
from steerscope.evaluation.examination import Examination
from steerscope.evaluation.intervals import share
from steerscope.evaluation.results import Calibration, Data, Finalist, Measure
from steerscope.evaluation.scoring import Experiment, PreferenceScorer
from steerscope.evaluation.search import ScoredStrength, StrengthSweep, choose, sweep_all
from steerscope.evaluation.splits import split_pairs
from steerscope.evaluation.store import calibration_key
from steerscope.evaluation.subject import Subject
from steerscope.evaluation.trials import UNSTEERED, Trials
from steerscope.methods.means import OPENING_TOKENS, Recipe, check_openings_differ

SHOWN_EXAMPLES = 4
EXAMPLE_CHARACTERS = 200


def calibrate(
    model: Model,
    subject: Subject,
    *,
    key: str | None = None,
    weights: str | None = None,
    effort: Effort = STANDARD,
) -> Calibration:
    """Measures the weights that `model` runs now. Without a `key`, they are taken to be the original's."""
    check_openings_differ(model, subject.pairs)
    experiment = Experiment.of(Trials(model), subject, effort)
    field = candidates(model, subject, effort, _recipes(experiment, _signs_to_train(experiment, subject)))
    progress.say(f"{subject.name}: searching")
    sweeps = sweep_all(experiment, field)
    chosen = [choose(experiment, sweeps, sign) for sign in (-1, 1)]

    progress.say(f"{subject.name}: testing against controls")
    low, high = (
        Examination(experiment, choice, system_prompt, is_public=subject.behaviour is not None).side()
        for choice, system_prompt in zip(chosen, _system_prompts(subject), strict=True)
    )
    return Calibration(
        key=key or calibration_key(subject, model.identity.fingerprint, None),
        name=subject.name,
        model=model.identity.name,
        weights=weights,
        layers=chosen[0].sweep.candidate.direction.layers,
        low=low,
        high=high,
        measure=_measure(experiment, chosen[0]),
        task=share(experiment.trials.task([UNSTEERED], experiment.questions("test"))[0]),
        finalists=_finalists(sweeps) if experiment.scorer else [],
        data=Data(
            origin="imported" if subject.direction else "built-in" if subject.behaviour else "own pairs",
            prompt_origin="own" if subject.prompts else "built-in",
            pairs=len(subject.pairs),
            development_prompts=len(experiment.prompts.ordinary.development),
            test_prompts=len(experiment.prompts.ordinary.test),
        ),
        max_tokens=OPENING_TOKENS,
    )


def _recipes(experiment: Experiment, signs: Sequence[int]) -> dict[int, list[Recipe]]:
    """A side whose own examples refuse has no facts to keep."""
    recipes = experiment.effort.recipes
    return {
        sign: [r if experiment.standards[sign].must_answer else replace(r, facts=0) for r in recipes]
        for sign in signs
    }


def _signs_to_train(experiment: Experiment, subject: Subject) -> list[int]:
    if subject.direction or subject.method == "means":
        return []
    # Cross-validating a trained vector would take one training for each pair.
    if experiment.scorer is None or isinstance(experiment.scorer, PreferenceScorer):
        if subject.method == "trained":
            raise SteerscopeError(
                f"The slider {subject.name} cannot be trained without a judge. Its pairs are too few, or "
                "their two sides cannot be told apart by the replies alone. "
                'Give it a `judge`, or method = "means".'
            )
        return []
    return [sign for sign in (-1, 1) if experiment.has_room(sign)]


def _system_prompts(subject: Subject) -> tuple[str | None, str | None]:
    """For the low and the high side. A user's own behaviour has no description, so it is shown by example."""
    if subject.behaviour:
        return subject.behaviour.low_system, subject.behaviour.high_system

    def imitate(replies: list[str]) -> str | None:
        examples = "".join(f"\n- {reply[:EXAMPLE_CHARACTERS]}" for reply in replies)
        return (
            f"Every reply of yours must have exactly the manner of these examples:{examples}"
            if replies
            else None
        )

    shown = [held.pair for held in split_pairs(subject.pairs).development[:SHOWN_EXAMPLES]]
    return imitate([pair.negative for pair in shown]), imitate([pair.positive for pair in shown])


def _measure(experiment: Experiment, chosen: ScoredStrength) -> Measure | None:
    if not isinstance(experiment.scorer, PreferenceScorer):
        return experiment.scorer.measure if experiment.scorer else None
    measure, refitted = experiment.scorer.measure, chosen.sweep.candidate.refit is not None
    note = (
        "It is cross-validated: each pair is judged with a direction that was fitted without it."
        if refitted
        else "It is not cross-validated: the direction may have been made from these same pairs."
    )
    return measure.model_copy(update={"method": f"{measure.method} {note}", "cross_validated": refitted})


def _finalists(sweeps: Sequence[StrengthSweep]) -> list[Finalist]:
    best = [max(sweep.scored, key=lambda choice: choice.merit) for sweep in sweeps if sweep.scored]
    return [
        Finalist(
            method=choice.sweep.candidate.method,
            strength=choice.strength,
            score=choice.score,
        )
        for choice in best
    ]
