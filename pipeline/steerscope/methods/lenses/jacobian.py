"""The Jacobian lens: which tokens a residual makes the model more likely to say, now or later."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from steerscope.core.files import Stored, pack, unpack
from steerscope.core.identity import ModelIdentity
from steerscope.errors import SteerscopeError

if TYPE_CHECKING:
    from torch import Tensor

SMALL_ARRAYS = ("mean", "diagonal", "norms", "mean_row", "counterweight")
ROUNDED_AXES = {"down": 1, "up": 2, "gain": 1, "offset": 1, "whitening": 1}
"""The arrays that are stored in eight bits, and the axis along which values share a scale."""


class Packed(NamedTuple):
    """An array, as `codes * scale`."""

    codes: np.ndarray
    """int8"""
    scale: np.ndarray
    """float32, with one axis of length one."""


class _Header(BaseModel):
    model: ModelIdentity | None
    rough: bool
    word_layers: list[int]
    swap_layers: list[int]


@dataclass(frozen=True, eq=False, repr=False)
class JacobianLens(Stored):
    """Each level's mean effect on the last one, as `ss.jacobian_lens_for` fits it.

    With x = h - mean: scores = head(FinalNorm(x * diagonal + x @ down @ up)) * gain + offset. A score says
    how unusual a token's logit is for that level, in standard deviations, with a small bonus for common
    tokens. It is no probability. The last level is the identity, so its scores are the model's own logits.

    Attributes:
        mean: The mean residual, [L + 1, hidden].
        diagonal: [L + 1, hidden]
        down: [L + 1, hidden, rank]
        up: [L + 1, rank, hidden]
        gain: [L + 1, token_count]
        offset: [L + 1, token_count]
        norms: The median length of the residual, [L + 1].
        mean_row: The mean of common nouns' rows of the head, times the final norm's gains, [hidden].
        whitening: Damps what those rows have in common, for a word's slider, [hidden, hidden].
        counterweight: What every word's slider adds beside the word, against loops, [L + 1, hidden].
        word_layers: Where a word's slider adds its vectors.
        swap_layers: Where a word is removed or swapped.
        rough: Whether it is the short fit that a CPU makes.
        model: The checkpoint that it was fitted to, if that is known.
    """

    name: ClassVar[str] = "jacobian"
    probabilities: ClassVar[bool] = False

    mean: np.ndarray
    diagonal: np.ndarray
    down: np.ndarray
    up: np.ndarray
    gain: np.ndarray
    offset: np.ndarray
    norms: np.ndarray
    mean_row: np.ndarray
    whitening: np.ndarray
    counterweight: np.ndarray
    word_layers: list[int]
    swap_layers: list[int]
    rough: bool = False
    model: ModelIdentity | None = None

    def __post_init__(self) -> None:
        for name in (*SMALL_ARRAYS, *ROUNDED_AXES):
            object.__setattr__(self, name, np.asarray(getattr(self, name), np.float32))
        self._check_arrays()
        for name, (codes, scale) in self.packed().items():
            object.__setattr__(self, name, codes * scale)

    def _check_arrays(self) -> None:
        if self.down.ndim != 3 or self.gain.ndim != 2:
            raise SteerscopeError("This Jacobian lens is damaged: its arrays have the wrong shapes.")
        (levels, hidden, rank), tokens = self.down.shape, self.gain.shape[1]
        shapes = {
            **dict.fromkeys(("mean", "diagonal", "counterweight"), (levels, hidden)),
            **dict.fromkeys(("gain", "offset"), (levels, tokens)),
            "down": (levels, hidden, rank),
            "up": (levels, rank, hidden),
            "norms": (levels,),
            "mean_row": (hidden,),
            "whitening": (hidden, hidden),
        }
        if not all(
            layers and set(layers) <= set(range(levels - 1))
            for layers in (self.word_layers, self.swap_layers)
        ):
            raise SteerscopeError("This Jacobian lens is damaged: its words' layers are not the model's.")
        for name, shape in shapes.items():
            array = getattr(self, name)
            if array.shape != shape or not array.size or not np.isfinite(array).all():
                raise SteerscopeError(
                    f"This Jacobian lens is damaged: {name} must be {list(shape)} finite numbers."
                )

    def packed(self) -> dict[str, Packed]:
        """The large arrays by name, as they are stored. Nothing is lost: they were rounded from the start."""
        return {name: _pack(getattr(self, name), axis) for name, axis in ROUNDED_AXES.items()}

    def translate(self, residuals: np.ndarray) -> np.ndarray:
        """From `residuals`, [..., L + 1, hidden], to the same shape, ready for the final norm."""
        x = (residuals - self.mean).reshape(-1, *self.mean.shape)
        mixed = (x.swapaxes(0, 1) @ self.down @ self.up).swapaxes(0, 1)
        return (x * self.diagonal + mixed).reshape(residuals.shape)

    def score(self, logits: "Tensor") -> "Tensor":
        """From the head's `logits`, [..., L + 1, token_count], to scores."""
        import torch

        if logits.shape[-1] != self.gain.shape[1]:
            raise SteerscopeError(
                f"The Jacobian lens has {self.gain.shape[1]:,} tokens, but the model has "
                f"{logits.shape[-1]:,}. Fit it again."
            )
        offset, gain = (torch.from_numpy(array).to(logits) for array in (self.offset, self.gain))
        return offset.addcmul(logits, gain)

    def pull_back(self, row: np.ndarray) -> np.ndarray:
        """The Jacobians' transposes times a `row` of the head: from [hidden] to [L + 1, hidden]."""
        return row * self.diagonal + (self.down @ (self.up @ row)[..., None])[..., 0]

    def check(self, identity: ModelIdentity) -> None:
        """Refuses an `identity` other than that of the checkpoint that the lens was fitted to."""
        fits = self.mean.shape == (identity.layers + 1, identity.hidden_size)
        if not fits or (self.model and self.model.fingerprint != identity.fingerprint):
            raise SteerscopeError(
                f"The Jacobian lens is for {self.model or 'another model'}, not for {identity}. Fit it again."
            )

    def __repr__(self) -> str:
        return f"JacobianLens(rank={self.down.shape[-1]}, rough={self.rough}, model={self.model})"

    def to_bytes(self) -> bytes:
        tensors = {name: getattr(self, name) for name in SMALL_ARRAYS}
        for name, (codes, scale) in self.packed().items():
            tensors |= {f"{name}.codes": codes, f"{name}.scale": scale}
        return pack("Jacobian lens", _Header.model_validate(self, from_attributes=True), tensors)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        header, tensors = unpack("Jacobian lens", _Header, data)
        arrays: dict[str, Any] = {name: tensors[name] for name in SMALL_ARRAYS}
        for name, axis in ROUNDED_AXES.items():
            codes, scale = tensors[f"{name}.codes"], tensors[f"{name}.scale"]
            if scale.shape != (*codes.shape[:axis], 1, *codes.shape[axis + 1 :]):
                raise SteerscopeError(f"This Jacobian lens is damaged: the scales of {name} do not fit it.")
            arrays[name] = codes * scale
        return cls(**arrays, **dict(header))


def packaged_path(identity: ModelIdentity) -> Path | None:
    """The good fit that comes with Steerscope, if there is one for this checkpoint."""
    path = Path(__file__).with_name("packaged") / f"{identity.fingerprint[:16]}.jacobian"
    return path if path.is_file() else None


def _pack(array: np.ndarray, axis: int) -> Packed:
    """Scales are powers of two, so that packing again changes nothing, and 0 and 1 stay exact."""
    largest = np.abs(array).max(axis, keepdims=True).astype(np.float64)
    scale = np.exp2(np.ceil(np.log2(np.maximum(largest / 127, 2.0**-60)))).astype(np.float32)
    return Packed(np.rint(array / scale).astype(np.int8), scale)
