"""A reader turns the activations at one site into a number for each token."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from steerscope.core.edits import Gate
from steerscope.core.identity import ModelIdentity
from steerscope.core.sites import Site
from steerscope.core.vectors import Floats, as_vector
from steerscope.errors import SteerscopeError

_FUNCTIONS: dict[str | None, Callable[[np.ndarray], np.ndarray]] = {
    None: lambda values: values,
    "sigmoid": lambda values: np.exp(-np.logaddexp(0, -values)),
    "relu": lambda values: np.maximum(values, 0),
}


@dataclass(frozen=True, eq=False, repr=False)
class Reader:
    """`function(h @ weights + bias)`, for the activations `h` at a site, after the edits there.

    Probes, directions and autoencoder features each have one, as `.reader`.

    Args:
        site: Where to read.
        weights: [hidden]; or [hidden, k], with a `function` that turns [..., k] into [...].
        bias: A number, or [k].
        function: "sigmoid", "relu", any function of an array, or None.
        model: The checkpoint that it was made for. Any other is then refused.

    Example:
        >>> reader = Reader(Site(12, "mlp"), vector)
        >>> model.complete([Row(ids, readers={"mine": reader})])[0].steps[0].readings["mine"]
    """

    site: Site
    weights: Floats
    bias: float | Floats = 0.0
    function: Literal["sigmoid", "relu"] | Callable[[np.ndarray], np.ndarray] | None = None
    model: ModelIdentity | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.site, Site):
            raise SteerscopeError(f"A reader's site is a Site, such as Site(12), not {self.site!r:.80}.")
        self.site.check()
        if not callable(self.function):
            if self.function not in _FUNCTIONS:
                raise SteerscopeError(f'function is "sigmoid", "relu" or a function, not {self.function!r}.')
            object.__setattr__(self, "weights", as_vector(self.weights, "The reader's weights"))
        else:
            object.__setattr__(self, "weights", np.asarray(self.weights, np.float32))
        if as_vector(np.ravel(self.bias), "The reader's bias").size not in (1, *self.weights.shape[1:]):
            raise SteerscopeError("The reader's bias must be one number, or one for each column of weights.")

    def __call__(self, activations: ArrayLike) -> Floats:
        """From [..., hidden] to [...]."""
        function = self.function if callable(self.function) else _FUNCTIONS[self.function]
        readings = np.asarray(function(np.asarray(activations) @ self.weights + self.bias), np.float32)
        if readings.shape != np.shape(activations)[:-1]:
            raise SteerscopeError("A reader's function must give one number for each token.")
        return readings

    def check(self, identity: ModelIdentity) -> None:
        """Refuses an `identity` that the reader was not made for, or does not fit."""
        identity.check_fits("reader", self.model, {self.site.layer: len(self.weights)})

    def above(self, value: float) -> Gate:
        """For `when=`: the tokens whose reading is above `value`."""
        return self._gate(value, 1)

    def below(self, value: float) -> Gate:
        """For `when=`: the tokens whose reading is below `value`."""
        return self._gate(value, -1)

    def _gate(self, value: float, sign: int) -> Gate:
        if callable(self.function):
            raise SteerscopeError(
                "`when` needs a linear reader, with a sigmoid, a ReLU or no function after it."
            )
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise SteerscopeError(f"The threshold must be a finite number, not {value!r:.80}.")
        if self.function == "sigmoid":
            if not 0 < value < 1:
                raise SteerscopeError(f"The threshold is a probability, between 0 and 1, not {value:g}.")
            value = math.log(value / (1 - value))
        elif self.function == "relu" and (value < 0 or (value == 0 and sign < 0)):
            raise SteerscopeError(f"This reading is never below 0, so {value:g} is no threshold for it.")
        return Gate(
            layer=self.site.layer,
            point=self.site.point,
            vector=sign * self.weights,
            threshold=sign * (value - float(self.bias)),
            fingerprint=self.model.fingerprint if self.model else None,
        )

    def __repr__(self) -> str:
        return f"Reader({self.site}, weights of shape {list(self.weights.shape)})"


def as_readers(named: Mapping[str, Any]) -> dict[str, Reader]:
    """From readers, or anything that has a `.reader`, by name."""
    if not isinstance(named, Mapping):
        raise SteerscopeError(f'Give readers by name, as in {{"risk": probe}}, not as {named!r:.80}.')
    readers: dict[str, Any] = {name: getattr(source, "reader", source) for name, source in named.items()}
    for name, reader in readers.items():
        if not (isinstance(name, str) and isinstance(reader, Reader)):
            raise SteerscopeError(
                f"{name!r} must be text that names a probe, a direction, a feature or a Reader, "
                f"not {type(reader).__name__}."
            )
    return readers
