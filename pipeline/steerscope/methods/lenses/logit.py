"""The logit lens, or raw lens: the model's own ending, applied early."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from steerscope.core import ModelIdentity

if TYPE_CHECKING:
    from torch import Tensor


class LogitLens:
    name: ClassVar[str] = "logit"
    probabilities: ClassVar[bool] = True
    rough = False

    def translate(self, residuals: np.ndarray) -> np.ndarray:
        return residuals

    def score(self, logits: "Tensor") -> "Tensor":
        return logits

    def check(self, identity: ModelIdentity) -> None:
        """It suits any model."""
