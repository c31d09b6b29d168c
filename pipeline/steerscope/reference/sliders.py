"""What several sliders add up to."""

from collections.abc import Iterable, Mapping

import numpy as np


def sum_sliders(
    sliders: Iterable[tuple[float, Mapping[int, np.ndarray]]], layers: int, hidden_size: int
) -> np.ndarray:
    """float64 [layers, hidden], from each slider's strength and its vector for each layer that it steers."""
    total = np.zeros((layers, hidden_size))
    for strength, vectors in sliders:
        for layer, vector in vectors.items():
            total[layer] += strength * np.asarray(vector, np.float64)
    return total
