"""Calibration from start to finish: split, search on the development set, report on the test set."""

from collections.abc import Sequence

from steerscope import progress
from steerscope.evaluation.candidates import candidates
from steerscope.evaluation.effort import STANDARD, Effort
from steerscope.evaluation.examination import SAMPLES, Examination
from steerscope.evaluation.judges import Judge, PreferenceJudge, ReplyJudge
from steerscope.evaluation.results import Calibration, Data, Finalist
from steerscope.evaluation.search import Range, explore, screen
from steerscope.evaluation.splits import HeldOut, Split, split_pairs, split_prompts
from steerscope.evaluation.store import REPLY_TOKENS, calibration_key
from steerscope.evaluation.subject import Subject
from steerscope.evaluation.trials import UNSTEERED, Trials
from steerscope.model import Model

SHOWN_EXAMPLES = 4
EXAMPLE_CHARACTERS = 200


def calibrate(
    model: Model,
    subject: Subject,
    *,
    key: str | None = None,
    repetition_penalty: float = 1.15,
    effort: Effort = STANDARD,
) -> Calibration:
    """Measures the weights that `model` runs now. Without a `key`, they are taken to be the original's."""
    prompts = split_prompts(subject).first(effort.development, effort.test)
    pairs = split_pairs(subject.pairs).first(effort.development, effort.test)
    trials = Trials(model, repetition_penalty)
    preference = PreferenceJudge(trials, pairs) if pairs.test else None
    judge: Judge | None = preference
    if subject.behaviour:
        judge = ReplyJudge(trials, prompts, subject.behaviour.name, str(model.device))

    progress.say(f"{subject.name}: searching")
    field = candidates(model, subject, effort.layers)
    if len(field) > effort.finalists:
        default = subject.default_layer(len(model.blocks))
        nearest = min(field, key=lambda candidate: abs(candidate.direction.layers[0] - default))
        field = screen(field, preference, effort.finalists) if preference else [nearest]
    ranges = explore(field, trials, judge, prompts.development, effort.ladder)
    chosen = ranges[0]

    progress.say(f"{subject.name}: testing against controls")
    examination = Examination(trials, judge, prompts.test, effort)
    curve = examination.curve(chosen)
    low_system, high_system = _system_prompts(subject, pairs.development)
    return Calibration(
        key=key or calibration_key(subject, model.identity.fingerprint, None, repetition_penalty),
        name=subject.name,
        model=model.identity.name,
        layers=chosen.candidate.direction.layers,
        pooling=None if subject.direction else chosen.candidate.pooling,
        low=examination.side(chosen.low, curve, low_system),
        high=examination.side(chosen.high, curve, high_system),
        measure=judge.measure if judge else None,
        curve=curve,
        sample_prompts=list(prompts.test[:SAMPLES]),
        task=examination.task(UNSTEERED),
        finalists=[_finalist(both) for both in ranges] if len(ranges) > 1 else [],
        data=_data(subject, pairs, prompts),
        max_tokens=REPLY_TOKENS,
        repetition_penalty=repetition_penalty,
    )


def _system_prompts(subject: Subject, development: Sequence[HeldOut]) -> tuple[str, str]:
    """For the low and the high side. A user's own behaviour has no description, so it is shown by example."""
    if subject.behaviour:
        return subject.behaviour.low_system, subject.behaviour.high_system

    def imitate(replies: list[str]) -> str:
        examples = "".join(f"\n- {reply[:EXAMPLE_CHARACTERS]}" for reply in replies)
        return f"Every reply of yours must have exactly the manner and attitude of these examples:{examples}"

    shown = [held.pair for held in development[:SHOWN_EXAMPLES]]
    return imitate([pair.negative for pair in shown]), imitate([pair.positive for pair in shown])


def _finalist(both: Range) -> Finalist:
    return Finalist(
        layer=both.candidate.direction.layers[0],
        pooling=both.candidate.pooling,
        usable=(both.low.usable, both.high.usable),
        merit=both.merit,
    )


def _data(subject: Subject, pairs: Split[HeldOut], prompts: Split[str]) -> Data:
    return Data(
        origin="imported" if subject.direction else "built-in" if subject.behaviour else "own pairs",
        prompt_origin="own" if subject.prompts else "built-in" if subject.behaviour else "neutral",
        pairs=len(subject.pairs),
        development_pairs=len(pairs.development),
        test_pairs=0 if subject.behaviour else len(pairs.test),
        development_prompts=len(prompts.development),
        test_prompts=len(prompts.test),
    )
