"""For each level, a learnt guess at what the remaining blocks would make of its residual."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel

from steerscope.core.files import Stored, pack, unpack
from steerscope.core.identity import ModelIdentity

TENSORS = ("down", "up", "bias", "temperature")


class _Header(BaseModel):
    model: ModelIdentity | None


@dataclass(frozen=True, eq=False)
class TunedLens(Stored):
    """With x = h / rms(h): logits = head(FinalNorm(x + x @ down @ up + bias)) / temperature.

    The last level is the identity. The arrays are float32, rounded to the float16 that is stored.
    """

    down: np.ndarray
    """[L + 1, hidden, rank]"""
    up: np.ndarray
    """[L + 1, rank, hidden]"""
    bias: np.ndarray
    """[L + 1, hidden]"""
    temperature: np.ndarray
    """[L + 1]"""
    model: ModelIdentity | None = None

    def __post_init__(self) -> None:
        for name, half in self.halves().items():
            object.__setattr__(self, name, half.astype(np.float32))

    @property
    def nbytes(self) -> int:
        """The size of the download."""
        return sum(half.nbytes for half in self.halves().values())

    def halves(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(getattr(self, name), np.float16) for name in TENSORS}

    def translate(self, residuals: np.ndarray) -> np.ndarray:
        """[..., L + 1, hidden] to the same shape, ready for the final norm."""
        x = residuals / np.sqrt(np.mean(np.square(residuals), axis=-1, keepdims=True) + 1e-12)
        return x + (x[..., None, :] @ self.down @ self.up)[..., 0, :] + self.bias

    def to_bytes(self) -> bytes:
        return pack("tuned lens", _Header(model=self.model), self.halves())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        header, tensors = unpack("tuned lens", _Header, data)
        return cls(**{name: tensors[name] for name in TENSORS}, model=header.model)
