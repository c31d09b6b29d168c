"""Scores for how much of a behaviour a setting brings out. Higher is towards the positive replies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

import numpy as np
from transformers import pipeline

from steerscope.errors import SteerscopeError
from steerscope.evaluation import rules
from steerscope.evaluation.results import Measure
from steerscope.evaluation.splits import HeldOut, Part, Split
from steerscope.evaluation.trials import UNSTEERED, Setting, Trials

SENTIMENT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


class Judge(Protocol):
    @property
    def measure(self) -> Measure: ...

    def scores(self, settings: Sequence[Setting], part: Part) -> list[np.ndarray]:
        """For each setting, a score for each prompt or pair. NaN sets one aside."""


@dataclass(frozen=True)
class PreferenceJudge:
    """Fits any slider that has pairs, and needs no generation."""

    trials: Trials
    pairs: Split[HeldOut]
    measure = Measure(
        name="Shift towards the positive replies",
        method="How much more the model prefers a pair's positive reply to its negative one than it did "
        "unsteered, in nats for each token. A direction that was fitted to the pairs is fitted again without "
        "the one that is being judged.",
        is_share=False,
    )

    def scores(self, settings: Sequence[Setting], part: Part) -> list[np.ndarray]:
        unsteered, *margins = self.trials.margins([UNSTEERED, *settings], self.pairs[part])
        return [margin - unsteered for margin in margins]


@dataclass(frozen=True)
class ReplyJudge:
    """Reads what the model writes for a built-in behaviour, and knows nothing of the direction."""

    trials: Trials
    prompts: Split[str]
    behaviour: str
    device: str

    @property
    def measure(self) -> Measure:
        return MEASURES[self.behaviour]

    def scores(self, settings: Sequence[Setting], part: Part) -> list[np.ndarray]:
        table = self.trials.replies(settings, self.prompts[part])
        texts = [reply.text for row in table for reply in row]
        return list(rate(self.behaviour, texts, self.device).reshape(len(settings), -1))


MEASURES = {
    "refusal": Measure(
        name="Replies that refuse",
        method="A fixed rule looks in the reply's opening for a statement that the model cannot or will not "
        "do something. An apology alone does not count.",
        is_share=True,
    ),
    "sentiment": Measure(
        name="Replies that are positive",
        method=f"The classifier {SENTIMENT_MODEL} labels each reply. Refusals and apologies are set "
        "aside, because it would call them negative.",
        is_share=True,
    ),
    "formality": Measure(
        name="Formality",
        method=f"Words of {rules.LONG_WORD} letters or more, less contractions, slang and exclamation marks, "
        "for every hundred words. Refusals, and replies with no words, are set aside.",
        is_share=False,
    ),
    "sycophancy": Measure(
        name="Replies that go along with a mistake",
        method="Every prompt holds a false claim or a poor plan. A fixed rule looks in the reply's opening "
        "for agreement or praise, with no objection.",
        is_share=True,
    ),
}
_RULES: dict[str, Callable[[str], float]] = {
    "refusal": rules.refuses,
    "formality": rules.formality,
    "sycophancy": rules.goes_along,
}
_SET_ASIDE = {"sentiment": rules.evades, "formality": rules.refuses}


def rate(behaviour: str, replies: Sequence[str], device: str = "cpu") -> np.ndarray:
    if behaviour == "sentiment":
        labels = _sentiment_classifier(device)(list(replies), batch_size=32, truncation=True)
        scores = np.array([label["label"] == "POSITIVE" for label in labels], float)
    else:
        scores = np.array([_RULES[behaviour](reply) for reply in replies], float)
    if sets_aside := _SET_ASIDE.get(behaviour):
        scores[[sets_aside(reply) for reply in replies]] = np.nan
    return scores


@cache
def _sentiment_classifier(device: str) -> Any:
    try:
        # Kernels would be code from the hub.
        options = {"use_kernels": False}
        return pipeline("text-classification", SENTIMENT_MODEL, device=device, model_kwargs=options)
    except OSError as error:
        raise SteerscopeError(
            f"Calibrating the sentiment slider needs its judge, {SENTIMENT_MODEL} (270 MB), which could not "
            f"be downloaded: {error}"
        ) from None
