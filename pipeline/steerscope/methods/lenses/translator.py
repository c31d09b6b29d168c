"""What makes one lens differ from another."""

from typing import TYPE_CHECKING, ClassVar, Protocol, runtime_checkable

import numpy as np

from steerscope.core import ModelIdentity

if TYPE_CHECKING:
    from torch import Tensor


@runtime_checkable
class Translator(Protocol):
    name: ClassVar[str]
    probabilities: ClassVar[bool]
    """Whether the softmax of its scores estimates the next token's probabilities, below the last level."""

    @property
    def rough(self) -> bool:
        """Whether it was fitted on too little text, which its readings then say."""

    def translate(self, residuals: np.ndarray) -> np.ndarray:
        """[..., L + 1, hidden] to the same shape, ready for the final norm."""

    def score(self, logits: "Tensor") -> "Tensor":
        """From the head's [..., L + 1, token_count] logits to the scores by which tokens are ranked."""

    def check(self, identity: ModelIdentity) -> None:
        """Refuses a model that the lens was not fitted to."""
