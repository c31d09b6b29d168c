"""Rotary position tables, with the scalings that checkpoints ask for."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

Parameters = Mapping[str, Any]


def rope_parameters(config: Mapping[str, Any]) -> dict[str, Any]:
    """One form for the two that transformers has written into config.json."""
    given = config.get("rope_scaling") or config.get("rope_parameters") or {}
    defaults = {
        "rope_type": given.get("type", "default"),
        "rope_theta": config.get("rope_theta", 10000.0),
        "original_max_position_embeddings": config.get("max_position_embeddings"),
    }
    rope = defaults | {key: value for key, value in given.items() if value is not None}
    if rope["rope_type"] == "yarn":  # To transformers, these two are not at their defaults when null.
        rope["truncate"] = given.get("truncate", True)
        if "factor" not in rope and (longest := config.get("max_position_embeddings")):
            rope["factor"] = longest / rope["original_max_position_embeddings"]
    return rope


def head_size(config: Mapping[str, Any]) -> int:
    usual = 128 if config["model_type"] == "qwen3" else config["hidden_size"] // config["num_attention_heads"]
    return config.get("head_dim") or usual


def rotary_tables(config: Mapping[str, Any], positions: int) -> tuple[np.ndarray, np.ndarray]:
    """Cosines and sines, float32 [positions, head size / 2], up to `max_position_embeddings`."""
    rope, size = rope_parameters(config), head_size(config)
    frequencies = rope["rope_theta"] ** -(np.arange(0, size, 2) / size)
    slowed = ROPE_SCALINGS[rope["rope_type"]](frequencies, rope)
    angles = np.outer(np.arange(positions), frequencies * (1 - slowed + slowed / rope.get("factor", 1)))
    gain = _yarn_gain(rope) if rope["rope_type"] == "yarn" else 1
    return (gain * np.cos(angles)).astype(np.float32), (gain * np.sin(angles)).astype(np.float32)


def _llama3(frequencies: np.ndarray, rope: Parameters) -> np.ndarray:
    turns = rope["original_max_position_embeddings"] * frequencies / (2 * math.pi)
    return np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [1, 0])


def _yarn(frequencies: np.ndarray, rope: Parameters) -> np.ndarray:
    def index_with(turns: float) -> float:
        period = rope["original_max_position_embeddings"] / (turns * 2 * math.pi)
        return len(frequencies) * math.log(period, rope["rope_theta"])

    first, last = index_with(rope.get("beta_fast") or 32), index_with(rope.get("beta_slow") or 1)
    if rope["truncate"]:
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, 2 * len(frequencies) - 1)
    return np.clip((np.arange(len(frequencies)) - first) / (last - first or 1e-3), 0, 1)


def _yarn_gain(rope: Parameters) -> float:
    def gain(weight: float) -> float:
        return 1 + 0.1 * weight * math.log(max(rope["factor"], 1))

    if "attention_factor" in rope:
        return rope["attention_factor"]
    if rope.get("mscale") and rope.get("mscale_all_dim"):
        return gain(rope["mscale"]) / gain(rope["mscale_all_dim"])
    return gain(1)


# How far each frequency is moved from its own value (0) towards that value over `factor` (1).
ROPE_SCALINGS: dict[str, Callable[[np.ndarray, Parameters], np.ndarray | int]] = {
    "default": lambda _frequencies, _rope: 0,
    "dynamic": lambda _frequencies, _rope: 0,  # It only acts beyond max_position_embeddings.
    "linear": lambda _frequencies, _rope: 1,
    "llama3": _llama3,
    "yarn": _yarn,
}
