"""For each level, a learnt guess at what the remaining blocks would make of its residual."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from pydantic import BaseModel

from steerscope.core.files import Stored, pack, unpack
from steerscope.core.identity import ModelIdentity
from steerscope.errors import SteerscopeError

if TYPE_CHECKING:
    from torch import Tensor

TENSORS = ("down", "up", "bias", "temperature")


class _Header(BaseModel):
    model: ModelIdentity | None


@dataclass(frozen=True, eq=False)
class TunedLens(Stored):
    """A translator for each level, as `ss.tuned_lens_for` fits it.

    With x = h / rms(h): logits = head(FinalNorm(x + x @ down @ up + bias)) / temperature. The last level is
    the identity. The arrays are float32, rounded to the float16 that is stored.

    Attributes:
        down: [L + 1, hidden, rank]
        up: [L + 1, rank, hidden]
        bias: [L + 1, hidden]
        temperature: [L + 1]
        model: The checkpoint that it was fitted to, if that is known.
    """

    name: ClassVar[str] = "tuned"
    probabilities: ClassVar[bool] = True
    rough: ClassVar[bool] = False

    down: np.ndarray
    up: np.ndarray
    bias: np.ndarray
    temperature: np.ndarray
    model: ModelIdentity | None = None

    def __post_init__(self) -> None:
        for name, half in self.halves().items():
            object.__setattr__(self, name, half.astype(np.float32))

    @property
    def nbytes(self) -> int:
        """The size of the download."""
        return sum(half.nbytes for half in self.halves().values())

    def halves(self) -> dict[str, np.ndarray]:
        """The arrays by name, in float16."""
        return {name: np.asarray(getattr(self, name), np.float16) for name in TENSORS}

    def translate(self, residuals: np.ndarray) -> np.ndarray:
        """From `residuals`, [..., L + 1, hidden], to the same shape, ready for the final norm."""
        x = residuals / np.sqrt(np.mean(np.square(residuals), axis=-1, keepdims=True) + 1e-12)
        return x + (x[..., None, :] @ self.down @ self.up)[..., 0, :] + self.bias

    def score(self, logits: "Tensor") -> "Tensor":
        """The head's `logits`, [..., L + 1, token_count], each level's over its temperature."""
        return logits / logits.new_tensor(self.temperature)[:, None]

    def check(self, identity: ModelIdentity) -> None:
        """Refuses an `identity` other than that of the checkpoint that the lens was fitted to."""
        fits = self.bias.shape == (identity.layers + 1, identity.hidden_size)
        if not fits or (self.model and self.model.fingerprint != identity.fingerprint):
            raise SteerscopeError(
                f"The tuned lens is for {self.model or 'another model'}, not for {identity}. Fit it again."
            )

    def to_bytes(self) -> bytes:
        return pack("tuned lens", _Header(model=self.model), self.halves())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        header, tensors = unpack("tuned lens", _Header, data)
        return cls(**{name: tensors[name] for name in TENSORS}, model=header.model)
