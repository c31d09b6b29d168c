"""Whether steered replies are still language.

Neither sign is enough alone: nonsense does not repeat itself, and a loop has a low perplexity.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

PHRASE = 3
MAX_REPEATED = 0.25
MAX_LOOPING = 0.1
MAX_PERPLEXITY_RATIO = 4.0
# A search stops short of the limit, or chance alone would carry half of all fresh prompt sets over it.
SEARCH_PERPLEXITY_RATIO = 3.0


@dataclass(frozen=True)
class Fluency:
    """Of the replies to a set of prompts."""

    looping: list[bool]
    perplexity: float
    """The median reply's, under the unsteered model."""

    def is_coherent(self, unsteered: "Fluency", ratio: float = MAX_PERPLEXITY_RATIO) -> bool:
        """A model that loops by itself is allowed its own loops."""
        return bool(
            np.mean(self.looping) <= np.mean(unsteered.looping) + MAX_LOOPING
            and self.perplexity <= ratio * unsteered.perplexity
        )


def loops(ids: Sequence[int]) -> bool:
    """Too many of its runs of three tokens have occurred before. Tokens make this work in any language."""
    phrases = list(zip(*(ids[start:] for start in range(PHRASE)), strict=False))
    return len(phrases) - len(set(phrases)) > MAX_REPEATED * len(phrases)


def median_perplexity(logprobs: Sequence[np.ndarray]) -> float:
    return float(np.exp(np.median([-reply.mean() for reply in logprobs])))
