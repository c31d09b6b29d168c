"""The tables of rotary position embeddings (RoPE), with the scalings that checkpoints ask for."""

import math
from collections.abc import Callable

import numpy as np

from steerscope.families import Architecture, Rope


def rotary_tables(model: Architecture, positions: int) -> tuple[np.ndarray, np.ndarray]:
    """Cosines and sines, float32 [positions, head size / 2]. `positions` is at most the context length."""
    rope, size = model.rope, model.head_size
    frequencies = rope.rope_theta ** -(np.arange(0, size, 2) / size)
    slowed = ROPE_SCALINGS[rope.rope_type](frequencies, rope)
    angles = np.outer(np.arange(positions), frequencies * (1 - slowed + slowed / (rope.factor or 1)))
    gain = _yarn_gain(rope) if rope.rope_type == "yarn" else 1
    return (gain * np.cos(angles)).astype(np.float32), (gain * np.sin(angles)).astype(np.float32)


def _llama3(frequencies: np.ndarray, rope: Rope) -> np.ndarray:
    turns = rope.original_max_position_embeddings * frequencies / (2 * math.pi)
    return np.interp(turns, [rope.low_freq_factor, rope.high_freq_factor], [1, 0])


def _yarn(frequencies: np.ndarray, rope: Rope) -> np.ndarray:
    def index_with(turns: float) -> float:
        period = rope.original_max_position_embeddings / (turns * 2 * math.pi)
        return len(frequencies) * math.log(period, rope.rope_theta)

    first, last = index_with(rope.beta_fast or 32), index_with(rope.beta_slow or 1)
    if rope.truncate:
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, 2 * len(frequencies) - 1)
    return np.clip((np.arange(len(frequencies)) - first) / (last - first or 1e-3), 0, 1)


def _yarn_gain(rope: Rope) -> float:
    def gain(weight: float) -> float:
        return 1 + 0.1 * weight * math.log(max(rope.factor or 1, 1))

    if rope.attention_factor is not None:
        return rope.attention_factor
    if rope.mscale and rope.mscale_all_dim:
        return gain(rope.mscale) / gain(rope.mscale_all_dim)
    return gain(1)


# How far each frequency is moved from its own value (0) towards that value over `factor` (1).
ROPE_SCALINGS: dict[str, Callable[[np.ndarray, Rope], np.ndarray | int]] = {
    "default": lambda _frequencies, _rope: 0,
    "dynamic": lambda _frequencies, _rope: 0,  # It only acts beyond max_position_embeddings.
    "linear": lambda _frequencies, _rope: 1,
    "llama3": _llama3,
    "yarn": _yarn,
}
