"""One feature of a sparse autoencoder, as a reader."""

from dataclasses import dataclass

import numpy as np

from steerscope.core import Gate, Reader
from steerscope.errors import SteerscopeError


@dataclass(frozen=True, eq=False, repr=False)
class FeatureReader(Reader):
    """Its `function` is the encoder's own activation function."""

    threshold: float | None = None
    """The pre-activation above which the feature is active. None if that depends on the other features."""
    prepend_bos: bool | None = None

    def _gate(self, value: float, sign: int) -> Gate:
        if self.threshold is None:
            raise SteerscopeError(
                "A top-k feature depends on all the others, so it cannot be a `when`. "
                "Use dictionary.direction(feature).reader."
            )
        linear = Reader(self.site, self.weights[:, 0], float(np.sum(self.bias)), "relu")
        linear._gate(value, sign)  # refuses a value that is no threshold
        return linear._gate(max(value, self.threshold), sign)
