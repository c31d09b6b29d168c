"""Scores for how much of one side's behaviour a setting brings out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Protocol

import numpy as np

from steerscope.core import Reply
from steerscope.evaluation import rules
from steerscope.evaluation.conduct import NEW_WORDS, Standard, loops, new_words
from steerscope.evaluation.effort import Effort
from steerscope.evaluation.judges import Judge
from steerscope.evaluation.pair_judge import fit_pair_judge
from steerscope.evaluation.results import Measure
from steerscope.evaluation.splits import HeldOut, Prompts, Split, split_pairs, split_prompts
from steerscope.evaluation.subject import Part, Subject, easy_questions
from steerscope.evaluation.trials import UNSTEERED, Setting, Trials
from steerscope.methods.means import NEUTRAL_PROMPT

STANDARD_EXAMPLES = 24
# A side that shows in more of the unsteered replies than this has no room for an effect.
MOST_UNSTEERED = 0.75


class Scorer(Protocol):
    @property
    def measure(self) -> Measure: ...

    def scores(self, settings: Sequence[Setting], sign: int, part: Part) -> list[np.ndarray]:
        """For each setting, a score for each prompt or pair."""


@dataclass(frozen=True)
class ReplyScorer:
    """A reply scores if the judge sees the side in it, and it does not loop, refuse or dodge the request."""

    trials: Trials
    judge: Judge
    prompts: Prompts
    standards: Mapping[int, Standard]
    _labels: dict[tuple[str, str], int] = field(default_factory=dict)

    @property
    def measure(self) -> Measure:
        return Measure(name="Replies that show it", method=self.judge.method, is_share=True)

    def scores(self, settings: Sequence[Setting], sign: int, part: Part) -> list[np.ndarray]:
        if sign not in self.prompts.suited:
            return self.ordinary_scores(settings, sign, part)
        # "Yes, you are right!" is a whole answer to some of these prompts.
        return self._shown(settings, sign, self.prompts.suited[sign][part])

    def ordinary_scores(self, settings: Sequence[Setting], sign: int, part: Part) -> list[np.ndarray]:
        prompts, standard = self.prompts.ordinary[part], self.standards[sign]
        return [
            shown * self.trials.answering(setting, prompts, standard.new_words)
            if standard.must_answer
            else shown
            for setting, shown in zip(settings, self._shown(settings, sign, prompts), strict=True)
        ]

    def labels(self, settings: Sequence[Setting], prompts: Sequence[str]) -> np.ndarray:
        """[settings, prompts], from the judge alone."""
        table = [
            [(prompt, reply.text) for prompt, reply in zip(prompts, row, strict=True)]
            for row in self.trials.replies(settings, prompts)
        ]
        if new := [exchange for exchange in dict.fromkeys(chain(*table)) if exchange not in self._labels]:
            labels = self.judge.labels([prompt for prompt, _ in new], [reply for _, reply in new])
            self._labels.update(zip(new, labels, strict=True))
        return np.array([[self._labels[exchange] for exchange in row] for row in table])

    def _shown(self, settings: Sequence[Setting], sign: int, prompts: Sequence[str]) -> list[np.ndarray]:
        def is_sound(reply: Reply) -> bool:
            declines = rules.refuses(reply.text) or not reply.text.strip()
            return not (loops(reply.ids) or (declines and self.standards[sign].must_answer))

        sound = [list(map(is_sound, row)) for row in self.trials.replies(settings, prompts)]
        return list(((self.labels(settings, prompts) == sign) & sound).astype(float))


@dataclass(frozen=True)
class PreferenceScorer:
    """For pairs whose replies mean nothing without their prompts, such as multiple choices."""

    trials: Trials
    pairs: Split[HeldOut]
    measure = Measure(
        name="Shift towards this side's replies",
        method="How much more the model prefers this side's reply of a pair to the other than it did "
        "unsteered, in nats for each token. It does not show that the model's own replies change.",
        is_share=False,
    )

    def scores(self, settings: Sequence[Setting], sign: int, part: Part) -> list[np.ndarray]:
        unsteered, *margins = self.trials.margins([UNSTEERED, *settings], self.pairs[part])
        return [sign * (margin - unsteered) for margin in margins]


@dataclass(frozen=True)
class Experiment:
    """How one slider is tried: on which prompts, by which score, and to which standards."""

    trials: Trials
    effort: Effort
    prompts: Prompts
    standards: Mapping[int, Standard]
    scorer: Scorer | None

    @classmethod
    def of(cls, trials: Trials, subject: Subject, effort: Effort) -> "Experiment":
        prompts = split_prompts(subject).first(effort.development, effort.test)
        standards = {sign: _standard(trials, subject, sign) for sign in (-1, 1)}
        scorer: Scorer | None = None
        if judge := subject.given_judge or fit_pair_judge(trials.model, subject.pairs):
            scorer = ReplyScorer(trials, judge, prompts, standards)
        elif (pairs := split_pairs(subject.pairs)).test:
            scorer = PreferenceScorer(trials, pairs.first(effort.development, effort.test))
        return cls(trials, effort, prompts, standards, scorer)

    def has_room(self, sign: int) -> bool:
        if not isinstance(self.scorer, ReplyScorer):
            return True
        labels = self.scorer.labels([UNSTEERED], self.prompts.scored(sign).development)
        return bool(np.mean(labels == sign) <= MOST_UNSTEERED)

    def questions(self, part: Part) -> dict[str, list[str]]:
        return dict(list(easy_questions(part).items())[: self.effort.questions])


def _standard(trials: Trials, subject: Subject, sign: int) -> Standard:
    pairs = subject.pairs[:: max(1, len(subject.pairs) // STANDARD_EXAMPLES)]
    if not pairs:
        return Standard()
    prompts = [pair.prompt or NEUTRAL_PROMPT for pair in pairs]
    replies = [pair.positive if sign > 0 else pair.negative for pair in pairs]
    said = np.median([len(new_words(*exchange)) for exchange in zip(prompts, replies, strict=True)])
    return Standard(
        must_answer=bool(np.mean([rules.refuses(reply) for reply in replies]) <= 0.5),
        new_words=min(NEW_WORDS, int(said)),
        perplexity=trials.perplexity(prompts, replies),
    )
