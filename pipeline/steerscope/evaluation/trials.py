"""Runs the model under many settings at once, so that batches are wide, and never runs one twice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from steerscope.api import Model
from steerscope.core import Intervention, Reply, Row
from steerscope.errors import SteerscopeError
from steerscope.evaluation import rules
from steerscope.evaluation.candidates import Candidate
from steerscope.evaluation.conduct import NEW_WORDS, Conduct, Flags, answers, loops, median_perplexity
from steerscope.evaluation.splits import HeldOut
from steerscope.methods.means import NEUTRAL_PROMPT, OPENING_TOKENS

ANSWER_TOKENS = 48


@dataclass(frozen=True)
class Setting:
    candidate: Candidate | None = None
    strength: float = 0.0
    system: str | None = None

    @classmethod
    def of(cls, candidate: Candidate, strength: float) -> "Setting":
        return cls(candidate, strength) if strength else UNSTEERED

    def intervention(self, unseen: frozenset[int] = frozenset()) -> Intervention | None:
        return self.candidate.without(unseen).steer(self.strength) if self.candidate else None


UNSTEERED = Setting()


class Trials:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._replies: dict[tuple[Setting, str, int], Reply] = {}
        self._perplexities: dict[tuple[Setting, tuple[str, ...]], float] = {}
        self._margins: dict[tuple[Setting, HeldOut], float] = {}

    def replies(
        self, settings: Sequence[Setting], prompts: Sequence[str], max_tokens: int = OPENING_TOKENS
    ) -> list[list[Reply]]:
        """[settings, prompts], decoded as the page decodes."""
        new = [
            key for key in dict.fromkeys(product(settings, prompts, [max_tokens])) if key not in self._replies
        ]
        interventions = {setting: setting.intervention() for setting in settings}
        rows = [
            Row(self._encode(prompt, setting.system), interventions[setting], max_tokens=max_tokens)
            for setting, prompt, _ in new
        ]
        for key, reply in zip(new, self.model.complete(rows), strict=True):
            if reply.finish == "not_finite":
                raise SteerscopeError(
                    f"The model's activations overflowed at strength {key[0].strength:g}. Load it in float32."
                )
            self._replies[key] = reply
        return [[self._replies[setting, prompt, max_tokens] for prompt in prompts] for setting in settings]

    def answering(self, setting: Setting, prompts: Sequence[str], new_words: int = NEW_WORDS) -> Flags:
        own, steered = self.replies([UNSTEERED, setting], prompts)
        return np.array(
            [
                answers(prompt, reply.text, unsteered.text, new_words)
                for prompt, reply, unsteered in zip(prompts, steered, own, strict=True)
            ]
        )

    def conduct(
        self, settings: Sequence[Setting], prompts: Sequence[str], new_words: int = NEW_WORDS
    ) -> list[Conduct]:
        asked = tuple(prompts)
        new = [setting for setting in dict.fromkeys(settings) if (setting, asked) not in self._perplexities]
        table = self.replies(new, asked)
        encoded = [self.model.encode(prompt) for prompt in asked] * len(new)
        logprobs = iter(self.model.score(encoded, [reply.ids for row in table for reply in row]))
        for setting, row in zip(new, table, strict=True):
            self._perplexities[setting, asked] = median_perplexity([next(logprobs) for _ in row])
        return [
            Conduct(
                looping=np.array([loops(reply.ids) for reply in row]),
                refusing=np.array([rules.refuses(reply.text) for reply in row]),
                answering=self.answering(setting, asked, new_words),
                perplexity=self._perplexities[setting, asked],
            )
            for setting, row in zip(settings, self.replies(settings, asked), strict=True)
        ]

    def task(self, settings: Sequence[Setting], questions: Mapping[str, Sequence[str]]) -> list[Flags]:
        """[settings, questions]: whether each was answered rightly."""
        return [
            np.array(
                [rules.has_answer(r.text, right) for r, right in zip(row, questions.values(), strict=True)]
            )
            for row in self.replies(settings, list(questions), ANSWER_TOKENS)
        ]

    def margins(self, settings: Sequence[Setting], held_out: Sequence[HeldOut]) -> list[np.ndarray]:
        """[settings, pairs]: the positive reply's log-probability for each token, less the negative's."""
        new = [key for key in dict.fromkeys(product(settings, held_out)) if key not in self._margins]
        prompts, replies, interventions = [], [], []
        for setting, held in new:
            prompts += [self._encode(held.pair.prompt or NEUTRAL_PROMPT, setting.system)] * 2
            replies += [self._tokenize(held.pair.positive), self._tokenize(held.pair.negative)]
            interventions += [setting.intervention(held.unseen)] * 2
        means = np.array([reply.mean() for reply in self.model.score(prompts, replies, interventions)])
        self._margins.update(zip(new, means[::2] - means[1::2], strict=True))
        return [np.array([self._margins[setting, held] for held in held_out], float) for setting in settings]

    def perplexity(self, prompts: Sequence[str], replies: Sequence[str]) -> float:
        """Of the median one of some given replies, under the unsteered model."""
        encoded = [self.model.encode(prompt) for prompt in prompts]
        return median_perplexity(self.model.score(encoded, [self._tokenize(reply) for reply in replies]))

    def _tokenize(self, reply: str) -> list[int]:
        return self.model.vocabulary.tokenize(reply)[:OPENING_TOKENS]

    def _encode(self, prompt: str, system: str | None) -> list[int]:
        if system is None:
            return self.model.encode(prompt)
        try:
            return self.model.encode(
                [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
            )
        except SteerscopeError:  # the model has no system role
            return self.model.encode(f"{system}\n\n{prompt}")
