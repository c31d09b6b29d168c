"""How well a lens reads, level by level, as plain data."""

from pydantic import BaseModel

RELIABLE_FROM = 0.1
"""The share of right guesses below which a level is faded."""
FADED_BELOW = 0.5
"""The same, as a reliability."""


class LensQuality(BaseModel):
    """Each list has a share for each of the L + 1 levels, measured on held-out text.

    Attributes:
        agreement: The top guess is the model's own next token.
        foresight: One of the top ten is a word that the text goes on to use within 16 tokens, less how
            often that happens by chance.
        whole_words: The top guess starts a word, and the model would not add letters to it.
        commonest: The top guess is one of that level's 20 commonest.
        probabilities: Whether the lens estimates the next token.
        positions: How many were read.
    """

    agreement: list[float]
    foresight: list[float]
    whole_words: list[float]
    commonest: list[float]
    probabilities: bool
    positions: int

    @property
    def reliability(self) -> list[float]:
        """From 0 to 1, by the measure that suits the lens. A level below `FADED_BELOW` is mostly noise."""
        right = self.agreement if self.probabilities else map(max, self.agreement, self.foresight)
        return [min(FADED_BELOW * share / RELIABLE_FROM, 1.0) for share in right]


def middle_third(shares: list[float]) -> float:
    """The mean of a list's values at the middle third of the layers."""
    layers = shares[1:]
    middle = layers[len(layers) // 3 : len(layers) - len(layers) // 3]
    return sum(middle) / len(middle)
