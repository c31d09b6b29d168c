"""A matrix at four bits a weight, laid out as onnxruntime's MatMulNBits reads it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

BLOCK = 32
"""Neighbours in a row that share a scale."""
TOP_CODE = 15
DEFAULT_ZERO = 8


@dataclass(frozen=True, eq=False)
class PackedTensor:
    """weight = (code - zero point) * scale. Scales may be negative."""

    values: np.ndarray
    """uint8 [N, K / 32, 16]: two codes a byte, the first in the low half."""
    scales: np.ndarray
    """float16 [N, K / 32]."""
    zero_points: np.ndarray | None = None
    """uint8 [N, ceil(K / 64)], packed like the values. Without them, every zero point is 8."""

    @classmethod
    def pack(cls, codes: np.ndarray, scales: np.ndarray, zeros: np.ndarray | None = None) -> Self:
        """From whole numbers in 0..15: codes [N, K] and zeros [N, K / 32]."""
        values = _pack(codes.reshape(len(codes), -1, BLOCK))
        halves = np.ascontiguousarray(scales, np.float16)
        return cls(values, halves, None if zeros is None else _pack(zeros))

    @property
    def shape(self) -> tuple[int, int]:
        """[N, K]: outputs and inputs."""
        return self.scales.shape[0], self.scales.shape[1] * BLOCK

    @property
    def nbytes(self) -> int:
        """The size of the values, scales and zero points."""
        return sum(part.nbytes for part in vars(self).values() if part is not None)

    def dequantise(self) -> np.ndarray:
        """The float32 [N, K] that this stands for."""
        weights = _unpack(self.values).astype(np.float32)
        if self.zero_points is None:
            weights -= DEFAULT_ZERO
        else:
            weights -= _unpack(self.zero_points)[:, : self.scales.shape[1], None]
        weights *= self.scales.astype(np.float32)[..., None]
        return weights.reshape(self.shape)


def _pack(codes: np.ndarray) -> np.ndarray:
    codes = codes.astype(np.uint8, order="C")
    packed = codes[..., ::2].copy()
    packed[..., : codes.shape[-1] // 2] |= codes[..., 1::2] << 4
    return packed


def _unpack(packed: np.ndarray) -> np.ndarray:
    return np.stack([packed & 15, packed >> 4], axis=-1).reshape(*packed.shape[:-1], -1)
