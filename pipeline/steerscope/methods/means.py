"""Mean-difference directions from pairs of contrasting replies."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from steerscope.core import Direction, ModelIdentity
from steerscope.core.vectors import Floats
from steerscope.errors import SteerscopeError
from steerscope.methods.pairs import Pair, check_pairs

if TYPE_CHECKING:
    from steerscope.model.model import LanguageModel

NEUTRAL_PROMPT = "Tell me something."

Pooling = Literal["mean", "last"]
"""The mean of the reply's tokens, or the last token before the ending that the two replies share."""
Method = Literal["means", "trained"]

# How far through the model to steer, unless a layer is given. Earlier layers steer less, and answer worse.
DEPTH = 0.56
# As long as a reply on the page, and long enough for a loop to show.
OPENING_TOKENS = 96


@dataclass(frozen=True)
class Recipe:
    """The weights in the loss that trains a direction."""

    opening: float = 8.0
    """Extra weight on a reply's first token, fading over the next few. They set the manner of the rest."""
    contrast: float = 1.0
    """On preferring the wanted reply to the other."""
    ending: float = 0.1
    """On a reply's end token. More makes replies shorter."""
    retention: float = 3.0
    """On wanted tokens that the vector makes less likely. Those are mostly the facts in a reply."""
    facts: float = 10.0
    """The same, on answers to questions of fact that the pairs do not hold."""
    hold: float = 0.3
    """On the KL divergence from the unsteered model."""
    unlikelihood: float = 3.0
    """Against the phrases that the steered model's own replies repeat."""
    steps: int | None = None
    """By default, set by the number of pairs."""


def default_layer(layers: int) -> int:
    return min(round(DEPTH * layers), layers - 1)


@dataclass(frozen=True, eq=False, repr=False)
class PairActivations:
    """What one pass over the pairs found. Any subset of them can be fitted without the model."""

    pooled: Mapping[str, Floats]
    """For each pooling, [pairs, 2, layers, hidden], with the positive reply first."""
    lengths: Sequence[Floats]
    """For each pair, [tokens, layers]: the residual's length at every position of both texts but 0."""
    pairs: Sequence[Pair]
    layers: Sequence[int]
    model: ModelIdentity

    def direction(self, pooling: Pooling = "mean", subset: Sequence[int] | None = None) -> Direction:
        check_pooling(pooling)
        chosen = list(range(len(self.pairs)) if subset is None else subset)
        pooled = self.pooled[pooling][chosen]
        differences = (pooled[:, 0] - pooled[:, 1]).mean(axis=0, dtype=np.float64)
        medians = np.median(np.concatenate([self.lengths[index] for index in chosen]), axis=0)
        if not (np.isfinite(differences).all() and np.isfinite(medians).all()):
            raise SteerscopeError("The activations of these pairs hold NaN or infinite values.")
        if (np.linalg.norm(differences, axis=-1) <= 1e-5 * medians).any():
            raise SteerscopeError(
                "The pairs cancel out: on average the positive and negative replies are alike."
            )
        norms = dict(zip(self.layers, medians.tolist(), strict=True))
        raw = dict(zip(self.layers, differences.astype(np.float32), strict=True))
        provenance = _provenance([self.pairs[i] for i in chosen], pooling)
        return Direction(raw, norms, self.model, provenance, raw_vectors=raw).norm_matched()


def check_pooling(pooling: str) -> None:
    if pooling not in get_args(Pooling):
        raise SteerscopeError(f'Pooling is "mean" or "last", not {pooling!r}.')


def check_openings_differ(model: "LanguageModel", pairs: Sequence[Pair]) -> None:
    def opening(reply: str) -> list[int]:
        return model.vocabulary.tokenize(reply)[:OPENING_TOKENS]

    alike = sum(opening(pair.positive) == opening(pair.negative) for pair in pairs)
    if 2 * alike > len(pairs):
        raise SteerscopeError(
            f"In {alike} of the {len(pairs)} pairs, the replies differ only after token {OPENING_TOKENS}, "
            "and training and calibration read no further. Shorten the part that the replies share."
        )


def read_activations(model: "LanguageModel", pairs: Sequence[Pair], layers: Sequence[int]) -> PairActivations:
    check_pairs(pairs)
    model.identity.check_layers(layers)
    texts, starts, lasts = [], [], []
    for number, pair in enumerate(pairs, 1):
        prompt = model.encode(pair.prompt or NEUTRAL_PROMPT)
        replies = [model.vocabulary.tokenize(reply) for reply in (pair.positive, pair.negative)]
        model.check_length(len(prompt) + max(map(len, replies)), model.context_length, f"Pair {number}")
        if not all(replies):
            raise SteerscopeError(f"Pair {number} has a reply with no tokens.")
        texts += [prompt + reply for reply in replies]
        starts += [len(prompt)] * 2
        lasts += [-1 - _shared_ending(*replies)] * 2

    shape = (len(pairs), 2, len(layers), model.identity.hidden_size)
    pooled = {pooling: np.empty(shape, np.float32) for pooling in get_args(Pooling)}
    lengths = {}
    for index, residuals in model.stream_residuals(
        texts, [layer + 1 for layer in layers], description="Reading pairs"
    ):
        pooled["mean"][divmod(index, 2)] = residuals[starts[index] :].mean(axis=0)
        pooled["last"][divmod(index, 2)] = residuals[lasts[index]]
        lengths[index] = np.linalg.norm(residuals[1:], axis=-1)
    by_pair = [np.concatenate([lengths[index], lengths[index + 1]]) for index in range(0, len(texts), 2)]
    return PairActivations(pooled, by_pair, list(pairs), list(layers), model.identity)


def _shared_ending(first: Sequence[int], second: Sequence[int]) -> int:
    shared = 0
    while shared < min(len(first), len(second)) - 1 and first[-1 - shared] == second[-1 - shared]:
        shared += 1
    return shared


def pairs_digest(pairs: Sequence[Pair]) -> str:
    """The same in any order, as the difference of means is."""
    content = json.dumps(sorted((pair.prompt or "", pair.positive, pair.negative) for pair in pairs))
    return hashlib.sha256(content.encode()).hexdigest()


def _provenance(pairs: Sequence[Pair], pooling: str) -> dict[str, Any]:
    return {
        "method": "mean_difference",
        "pooling": pooling,
        "pairs": len(pairs),
        "pairs_digest": pairs_digest(pairs),
    }
