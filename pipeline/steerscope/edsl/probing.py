"""From EDSL results to captures and probes. Neither the server nor the model is needed."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from edsl import Results

from steerscope.core import Capture
from steerscope.core.files import PathLike
from steerscope.edsl.answers import Answer, answers
from steerscope.errors import SteerscopeError
from steerscope.methods.probes import Probe


def captures(results: Results, question: str | None = None, artifacts: PathLike | None = None) -> Capture:
    """One example for each answer that did not fail, in order. The arguments are those of `answers`."""
    return Capture.concatenate(
        [a.capture for a in answers(results, question, artifacts) if a.status != "failed"]
    )


def labelled(
    results: Results,
    positive_answer: Mapping[str, Any],
    repaired: bool = False,
    artifacts: PathLike | None = None,
) -> list[tuple[Answer, bool]]:
    """The answers that `fit_probe` uses, in its order, each with its label. The arguments are its own."""
    if not (isinstance(positive_answer, Mapping) and positive_answer):
        raise SteerscopeError('positive_answer maps a question to an answer, such as {"choice": "Risky"}.')
    trusted = ("exact", "repaired") if repaired else ("exact",)
    examples = []
    for question, positive in positive_answer.items():
        positives = positive if isinstance(positive, list | tuple | set) else [positive]
        given = answers(results, question, artifacts)
        usable = [(answer, answer.value in positives) for answer in given if answer.status in trusted]
        if len({label for _, label in usable}) < 2:
            counts = Counter(repr(a.value) if a.status in trusted else a.status for a in given).most_common(8)
            raise SteerscopeError(
                f"A probe needs answers to {question!r} that are {positive!r} and others that are not. "
                f"There are {', '.join(f'{count} × {kind}' for kind, count in counts) or 'none'}."
                + ("" if repaired else " Repaired answers count only with repaired=True.")
            )
        examples += usable
    return examples


def fit_probe(
    results: Results,
    positive_answer: Mapping[str, Any],
    split_by: str | None = None,
    *,
    repaired: bool = False,
    artifacts: PathLike | None = None,
    seed: int = 0,
) -> Probe:
    """Fits a probe that predicts an answer from its capture.

    Args:
        results: From `run(capture=...)`, all of one model.
        positive_answer: For each question's name, the answer or list of answers that counts as positive.
        split_by: A column, such as "scenario.prize". Rows with one value stay on one side of every split.
        repaired: Uses repaired answers too, and not only exact ones.
        artifacts: The folder of captures, if it has moved.
        seed: For the splits.

    Example:
        >>> probe = fit_probe(results, {"choice": "Risky"}, split_by="scenario.prize")
    """
    examples = labelled(results, positive_answer, repaired, artifacts)
    if len({answer.result["model"].model for answer, _ in examples}) > 1:
        raise SteerscopeError(
            "These results mix several models or interventions, so a probe could learn which was used. "
            "Keep one, with results.filter(\"model.model == '...'\")."
        )
    capture = Capture.concatenate([answer.capture for answer, _ in examples])
    groups = [repr(answer.column(split_by)) for answer, _ in examples] if split_by else None
    return Probe.fit(capture, [label for _, label in examples], groups, seed)
