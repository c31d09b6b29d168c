"""What was measured of words and swaps, as plain data."""

from pydantic import BaseModel

from steerscope.evaluation.results import Estimate

WORKS_FROM = 0.5
"""The share of replies that must be on topic and fluent, for words to have a usable range."""


class WordReply(BaseModel):
    """One reply, steered by one word."""

    word: str
    prompt: str
    text: str
    on_topic: bool
    fluent: bool


class WordStrength(BaseModel):
    """Shares of the replies at one strength."""

    strength: float
    on_topic: float
    fluent: float
    both: float


class SwapReply(BaseModel):
    """The reply to `question`, which names `word`, when that is swapped for `other`."""

    question: str
    word: str
    other: str
    text: str
    right: bool
    """It has the answer for `other`, and not the one for `word`."""


class WordCalibration(BaseModel):
    """One strength for all words, chosen on development words and tested on others.

    Attributes:
        key: Of all that it depends on.
        weights: The digest of the weights that were measured.
        sweep: The development words, by rising strength.
        tested: The strength that did best there.
        result: The share of test replies at `tested` that are on topic and fluent.
        unsteered: The same share, with no steering.
        replies: Every test reply at `tested`.
        swaps: The share of `swap_replies` that are right, or None if the model knew too few of the facts.
        swap_replies: One for each fact that the model knows.
    """

    key: str
    weights: str
    sweep: list[WordStrength]
    tested: float
    result: Estimate
    unsteered: Estimate
    replies: list[WordReply]
    swaps: Estimate | None
    swap_replies: list[SwapReply]

    @property
    def usable(self) -> tuple[float, float] | None:
        """Only pushing was measured, so it starts at zero."""
        return (0.0, self.tested) if self.result.mean >= WORKS_FROM else None

    @property
    def limit(self) -> float:
        """The end of a word's track."""
        return self.sweep[-1].strength

    @property
    def coherent(self) -> float:
        """The strength beyond which most replies are not fluent."""
        fluent = [point.strength for point in self.sweep if point.fluent >= 0.5]
        return max(fluent, default=0.0)
