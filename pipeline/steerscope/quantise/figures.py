"""What a build measures about its weights and its lens."""

from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel

FLOAT16_MAX = 65504
FLOAT16_HEADROOM = 1.5
"""A visitor's prompt and sliders may drive activations higher than the held-out text did."""


class Closeness(BaseModel):
    """How close the quantised model's predictions are to the original's, over some tokens."""

    kl: float
    """From the original's next-token distribution to the shipped model's, in nats a token."""
    agreement: float
    """How often both have the same top token."""
    tokens: int

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        """The mean of `parts`, weighted by their tokens."""
        tokens = sum(part.tokens for part in parts)
        return cls(
            kl=sum(part.kl * part.tokens for part in parts) / tokens,
            agreement=sum(part.agreement * part.tokens for part in parts) / tokens,
            tokens=tokens,
        )


class Fidelity(BaseModel):
    """What `measure_fidelity` found, on the model's own replies (`chat`) and on `human` text."""

    chat: Closeness
    human: Closeness
    peak_activation: float
    """The largest value that a float16 graph would have to hold, attention scores included."""

    @property
    def overall(self) -> Closeness:
        """On both kinds of text."""
        return Closeness.pooled([self.chat, self.human])

    @property
    def float16_safe(self) -> bool:
        """Whether activations stay far enough below float16's limit."""
        return self.peak_activation * FLOAT16_HEADROOM <= FLOAT16_MAX
