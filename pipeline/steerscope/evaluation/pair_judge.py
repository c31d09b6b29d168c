"""The judge of a slider that has only pairs: does a reply read like their positive or their negative ones?

It reads the text with the unsteered model, so it knows nothing of the direction that is being tested.
"""

from collections.abc import Sequence

import numpy as np

from steerscope.api import Model
from steerscope.evaluation.subject import ordinary_requests
from steerscope.methods.means import NEUTRAL_PROMPT, default_layer, pairs_digest
from steerscope.methods.pairs import Pair

FEWEST_PAIRS = 4
MOST_PAIRS = 64
# Shorter replies, such as the letters of a multiple choice, are nothing like what the model will write.
FEWEST_TOKENS = 5
READ_TOKENS = 32
MIN_ACCURACY = 0.85
OWN_REPLIES = 16
# The model is like one side already if its own replies lie this far towards it, where its examples are at 1.
ALREADY = 0.7


class PairJudge:
    """Gives a reply to the nearest of three means of residuals: each side's, and the model's own replies'."""

    def __init__(self, model: Model, pairs: Sequence[Pair]) -> None:
        self._model = model
        self.digest = pairs_digest(pairs)
        pairs = [pairs[index] for index in np.random.default_rng(0).permutation(len(pairs))[:MOST_PAIRS]]
        means = self._read([reply for pair in pairs for reply in (pair.positive, pair.negative)])
        prompts = [*filter(None, (pair.prompt for pair in pairs[:OWN_REPLIES]))]
        prompts += ordinary_requests("development")[:OWN_REPLIES]
        own = self._read(model.generate(prompts, max_tokens=READ_TOKENS))
        # A few channels of the residual are huge, and would drown the rest.
        self._scale = np.concatenate([means, own]).std(axis=0) + 1e-6
        examples = (means / self._scale).reshape(len(pairs), 2, -1)
        (self._high, self._low), self._own = examples.mean(axis=0), own.mean(axis=0) / self._scale
        left_out = [
            _between(pair, *np.delete(examples, i, 0).mean(axis=0)) for i, pair in enumerate(examples)
        ]
        self.accuracy = float(np.mean(np.sign(left_out) == [1, -1]))

    @property
    def method(self) -> str:
        return (
            "A classifier that was fitted to the slider's pairs reads each reply. Cross-validated on those "
            f"pairs, it tells {self.accuracy:.0%} of their replies apart."
        )

    def labels(self, prompts: Sequence[str], replies: Sequence[str]) -> list[int]:
        means = self._read(replies) / self._scale
        sides = np.where(_between(means, self._high, self._low) > 0, 1, -1)
        for sign, examples in ((1, self._high), (-1, self._low)):
            if sign * _between(self._own, self._high, self._low) < ALREADY:
                sides[(sides == sign) & (_between(means, examples, self._own) < 0)] = 0
        return sides.tolist()

    def _read(self, replies: Sequence[str]) -> np.ndarray:
        model = self._model
        prompt = model.encode(NEUTRAL_PROMPT)
        texts = [prompt + model.vocabulary.tokenize(reply or " ")[:READ_TOKENS] for reply in replies]
        level, starts = default_layer(len(model.blocks)) + 1, [len(prompt)] * len(texts)
        found = {
            index: residuals[:, 0].mean(axis=0)
            for index, residuals in model.stream_residuals(
                texts, [level], first_positions=starts, description="Judging"
            )
        }
        return np.stack([found[index] for index in range(len(texts))])


def fit_pair_judge(model: Model, pairs: Sequence[Pair]) -> PairJudge | None:
    """Nothing, if the two sides' replies cannot be told apart by themselves."""
    if len(pairs) < FEWEST_PAIRS:
        return None
    lengths = [
        len(model.vocabulary.tokenize(max(p.positive, p.negative, key=len))) for p in pairs[:MOST_PAIRS]
    ]
    if np.median(lengths) < FEWEST_TOKENS:
        return None
    judge = PairJudge(model, pairs)
    return judge if judge.accuracy >= MIN_ACCURACY else None


def _between(points: np.ndarray, high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Where points lie along the line from `low`, at -1, to `high`, at +1."""
    axis = high - low
    return 2 * (points - (high + low) / 2) @ axis / max(axis @ axis, 1e-12)
