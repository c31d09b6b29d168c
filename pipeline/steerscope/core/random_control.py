"""The random direction that a slider must beat. The page draws the same one from the same seed."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from steerscope.core.direction import Direction
from steerscope.core.vectors import length, with_length

# Keeps these draws apart from those of the browser's sampling, whose streams are step numbers.
_STREAM = 0x9E3779B9


def random_control(direction: Direction, seed: int) -> Direction:
    """As long as `direction` at each layer and on each side. It points one way, so its pushes add up."""
    radius, angle = _uniforms(seed, 2 * direction.hidden_size).reshape(-1, 2).T
    way = (np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)).astype(np.float32)  # Box-Muller
    control = direction.map(lambda _, vector: with_length(way, length(vector)))
    return replace(control, provenance={"method": "random", "seed": int(seed)})


def _uniforms(seed: int, count: int) -> NDArray[np.float64]:
    """The generator of web/src/random.ts, since JavaScript has none of numpy's."""
    stream = _scramble(_scramble(np.array([int(seed) % 2**32], np.uint32)) ^ np.uint32(_STREAM))
    return (_scramble(_scramble(np.arange(count, dtype=np.uint32)) + stream) + 0.5) / 2**32


def _scramble(bits: NDArray[np.uint32]) -> NDArray[np.uint32]:
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> np.uint32(16))
