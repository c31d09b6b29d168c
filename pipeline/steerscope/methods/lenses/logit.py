"""The logit lens, or raw lens: the model's own ending, applied early."""

from typing import ClassVar

import numpy as np

from steerscope.core import ModelIdentity


class LogitLens:
    name: ClassVar[str] = "logit"
    temperature = 1.0

    def translate(self, residuals: np.ndarray) -> np.ndarray:
        return residuals

    def check(self, identity: ModelIdentity) -> None:
        """It suits any model."""
