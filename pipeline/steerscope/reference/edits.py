"""The edit primitive, written out."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class PlacedTerm:
    """h += strength * clip(h · read + offset, low, high) * write, on the output of block `layer`."""

    layer: int
    read: np.ndarray
    write: np.ndarray
    strength: np.ndarray
    """For each position, zero where the term does not act. It may be longer than the text."""
    offset: float = 0.0
    low: float = -np.inf
    high: float = np.inf

    def apply(self, h: np.ndarray) -> np.ndarray:
        """`h`, [positions, hidden], after this term."""
        amount = self.strength[: len(h)] * np.clip(h @ self.read + self.offset, self.low, self.high)
        return h + np.outer(amount, self.write).astype(h.dtype)
