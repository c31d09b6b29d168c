"""Runs the model under many settings at once, so that batches are wide, and never runs one twice."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from steerscope.errors import SteerscopeError
from steerscope.evaluation.candidates import Candidate
from steerscope.evaluation.coherence import Fluency, loops, median_perplexity
from steerscope.evaluation.splits import HeldOut
from steerscope.evaluation.store import REPLY_TOKENS
from steerscope.model import NEUTRAL_PROMPT, Model, Reply, Row
from steerscope.steering import Intervention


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
    def __init__(self, model: Model, repetition_penalty: float) -> None:
        self._model = model
        self._penalty = repetition_penalty
        self._replies: dict[tuple[Setting, str, int], Reply] = {}
        self._fluencies: dict[tuple[Setting, tuple[str, ...]], Fluency] = {}
        self._margins: dict[tuple[Setting, HeldOut], float] = {}

    def replies(
        self, settings: Sequence[Setting], prompts: Sequence[str], max_tokens: int = REPLY_TOKENS
    ) -> list[list[Reply]]:
        """[settings, prompts], decoded as the page decodes."""
        new = [
            key for key in dict.fromkeys(product(settings, prompts, [max_tokens])) if key not in self._replies
        ]
        interventions = {setting: setting.intervention() for setting in settings}
        rows = [
            Row(
                self._encode(prompt, setting.system),
                interventions[setting],
                max_tokens=max_tokens,
                repetition_penalty=self._penalty,
            )
            for setting, prompt, _ in new
        ]
        for key, reply in zip(new, self._model.complete(rows), strict=True):
            if reply.finish == "not_finite":
                raise SteerscopeError(
                    f"The model's activations overflowed at strength {key[0].strength:g}. Load it in float32."
                )
            self._replies[key] = reply
        return [[self._replies[setting, prompt, max_tokens] for prompt in prompts] for setting in settings]

    def fluency(self, settings: Sequence[Setting], prompts: Sequence[str]) -> list[Fluency]:
        asked = tuple(prompts)
        new = [setting for setting in dict.fromkeys(settings) if (setting, asked) not in self._fluencies]
        table = self.replies(new, asked)
        encoded = [self._model.encode(prompt) for prompt in asked] * len(new)
        logprobs = iter(self._model.score(encoded, [reply.ids for row in table for reply in row]))
        for setting, row in zip(new, table, strict=True):
            perplexity = median_perplexity([next(logprobs) for _ in row])
            self._fluencies[setting, asked] = Fluency([loops(reply.ids) for reply in row], perplexity)
        return [self._fluencies[setting, asked] for setting in settings]

    def margins(self, settings: Sequence[Setting], held_out: Sequence[HeldOut]) -> list[np.ndarray]:
        """[settings, pairs]: the positive reply's log-probability for each token, less the negative's."""
        new = [key for key in dict.fromkeys(product(settings, held_out)) if key not in self._margins]
        prompts, replies, interventions = [], [], []
        for setting, held in new:
            prompts += [self._encode(held.pair.prompt or NEUTRAL_PROMPT, setting.system)] * 2
            replies += [self._tokenize(held.pair.positive), self._tokenize(held.pair.negative)]
            interventions += [setting.intervention(held.unseen)] * 2
        means = np.array([reply.mean() for reply in self._model.score(prompts, replies, interventions)])
        self._margins.update(zip(new, means[::2] - means[1::2], strict=True))
        return [np.array([self._margins[setting, held] for held in held_out], float) for setting in settings]

    def _tokenize(self, reply: str) -> list[int]:
        return self._model.vocabulary.tokenize(reply)[:REPLY_TOKENS]

    def _encode(self, prompt: str, system: str | None) -> list[int]:
        if system is None:
            return self._model.encode(prompt)
        try:
            return self._model.encode(
                [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
            )
        except SteerscopeError:  # the model has no system role
            return self._model.encode(f"{system}\n\n{prompt}")
