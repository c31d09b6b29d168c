"""How sure a lens's guess looks: as a probability where it is one, and elsewhere as a score."""

from collections.abc import Callable

import numpy as np

from steerscope.display import Result

_PALEST_SCORE, _DARKEST_SCORE = 3.0, 9.0
"""The best of a whole vocabulary's z-scores is 3 or 4 by chance alone."""


def has_probabilities(lens: Result) -> np.ndarray:
    """[L + 1, 1]. The last level is the model's own output, under any lens."""
    levels = np.arange(lens.ids.shape[-2])[:, None]
    return (levels == levels[-1]) | lens.probabilities


def captions(lens: Result, probs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Such as "12%" or "7.4", for arrays [L + 1, guesses]."""
    written: Callable[..., np.ndarray] = np.vectorize(format, otypes=[object])
    return np.where(has_probabilities(lens), written(probs, ".0%"), written(scores, "z.1f"))


def depths(lens: Result) -> np.ndarray:
    """From 0 to 1 for each top guess, to shade its cell by."""
    scaled = np.interp(lens.scores, [_PALEST_SCORE, _DARKEST_SCORE], [0, 1])
    return np.where(has_probabilities(lens), lens.probs, scaled)
