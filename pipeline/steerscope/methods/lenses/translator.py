"""What makes one lens differ from another."""

from typing import ClassVar, Protocol, runtime_checkable

import numpy as np

from steerscope.core import ModelIdentity


@runtime_checkable
class Translator(Protocol):
    name: ClassVar[str]

    @property
    def temperature(self) -> np.ndarray | float:
        """Divides the logits: one number, or one for each level."""

    def translate(self, residuals: np.ndarray) -> np.ndarray:
        """[..., L + 1, hidden] to the same shape, ready for the final norm."""

    def check(self, identity: ModelIdentity) -> None:
        """Refuses a model that the lens was not fitted to."""
