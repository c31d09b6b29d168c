"""Carries a direction from one checkpoint to another of the same width, such as its fine-tune."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from steerscope.core import Direction
from steerscope.methods.means import NEUTRAL_PROMPT
from steerscope.methods.pairs import read_pairs

if TYPE_CHECKING:
    from steerscope.model.model import LanguageModel

_ORDINARY_PAIRS = "sentiment"
_TEXTS = 16


def transfer(model: "LanguageModel", direction: Direction) -> Direction:
    """Vectors keep their length as a fraction of the residual's. Those with no norm keep their own."""
    moved = direction.transferred(model.identity)
    if not direction.norms or (direction.model and direction.model.fingerprint == model.identity.fingerprint):
        return moved
    norms = residual_norms(model, list(direction.norms))
    scaled = moved.map(lambda k, v: v * np.float32(norms[k] / direction.norms[k]) if k in norms else v)
    return replace(scaled, norms=norms, raw_vectors=direction.raw_vectors)


def finish_transfer(direction: Direction, load_model: Callable[[], "LanguageModel"]) -> Direction:
    """`read_direction` has no weights, so what it transfers still has the other checkpoint's norms."""
    if "transferred_from" not in direction.provenance:
        return direction
    return transfer(load_model(), replace(direction, model=None))


def residual_norms(model: "LanguageModel", layers: list[int]) -> dict[int, float]:
    """The median length of the residual over ordinary exchanges, without position 0."""
    texts = [
        model.encode(pair.prompt or NEUTRAL_PROMPT) + model.vocabulary.tokenize(reply)
        for pair in read_pairs(_ORDINARY_PAIRS)[: _TEXTS // 2]
        for reply in (pair.positive, pair.negative)
    ]
    found = model.residuals(texts, levels=[layer + 1 for layer in layers])
    lengths = np.concatenate([np.linalg.norm(residuals[1:], axis=-1) for residuals in found])
    return dict(zip(layers, np.median(lengths, axis=0).tolist(), strict=True))
