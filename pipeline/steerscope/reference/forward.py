"""Llama, Qwen2 and Qwen3 in plain numpy: no cache, no batch, nothing fused.

The three differ only in which tensors exist: biases, norms on queries and keys, and a head of its own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steerscope.reference.rotary import head_size, rotary_tables

TOP = 10


@dataclass(frozen=True)
class Reference:
    config: Mapping[str, Any]
    """The checkpoint's config.json."""
    arrays: Mapping[str, np.ndarray]
    """Floats, under the checkpoint's own names."""
    token_count: int

    def forward(
        self, ids: Sequence[int], steering: np.ndarray | None = None, steer_from: int = 0
    ) -> np.ndarray:
        """Residuals [positions, L + 1, hidden]: the embedding, then each block's output.

        Row k of `steering` [L, hidden] is added to block k's output, from position `steer_from` on.
        """
        rotary = rotary_tables(self.config, len(ids))
        h = self.arrays["model.embed_tokens.weight"][list(ids)]
        levels = [h]
        for layer in range(self.config["num_hidden_layers"]):
            block = f"model.layers.{layer}"
            h = h + self._attention(self._norm(h, f"{block}.input_layernorm"), f"{block}.self_attn", rotary)
            h = h + self._mlp(self._norm(h, f"{block}.post_attention_layernorm"), f"{block}.mlp")
            if steering is not None:
                h[steer_from:] += steering[layer]
            levels.append(h)
        return np.stack(levels, axis=1)

    def logits(self, residuals: np.ndarray) -> np.ndarray:
        """[..., hidden] to [..., token_count]. Each residual is normalised by its own length."""
        head = self.arrays.get("lm_head.weight", self.arrays["model.embed_tokens.weight"])
        normed = self._norm(residuals, "model.norm").reshape(-1, residuals.shape[-1])
        return (normed @ head[: self.token_count].T).reshape(*residuals.shape[:-1], self.token_count)

    def probabilities(self, residuals: np.ndarray) -> np.ndarray:
        return softmax(self.logits(residuals))

    def lens(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ids and probabilities [..., 10] of the likeliest tokens, best first."""
        return top_tokens(self.probabilities(residuals))

    def _attention(self, x: np.ndarray, name: str, rotary: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        positions, size = len(x), head_size(self.config)
        q, k, v = (  # [heads, positions, size]
            self._linear(x, f"{name}.{part}_proj").reshape(positions, -1, size).swapaxes(0, 1)
            for part in "qkv"
        )
        if f"{name}.q_norm.weight" in self.arrays:
            q, k = self._norm(q, f"{name}.q_norm"), self._norm(k, f"{name}.k_norm")
        q, k = _rotate(q, *rotary), _rotate(k, *rotary)
        k, v = (np.repeat(shared, len(q) // len(shared), axis=0) for shared in (k, v))
        scores = np.where(np.tri(positions, dtype=bool), q @ k.swapaxes(1, 2) * size**-0.5, -np.inf)
        return self._linear((softmax(scores) @ v).swapaxes(0, 1).reshape(positions, -1), f"{name}.o_proj")

    def _mlp(self, x: np.ndarray, name: str) -> np.ndarray:
        gate = self._linear(x, f"{name}.gate_proj")
        silu = gate * (1 + np.tanh(gate / 2)) / 2  # This form of the sigmoid cannot overflow.
        return self._linear(silu * self._linear(x, f"{name}.up_proj"), f"{name}.down_proj")

    def _linear(self, x: np.ndarray, name: str) -> np.ndarray:
        return x @ self.arrays[f"{name}.weight"].T + self.arrays.get(f"{name}.bias", 0)

    def _norm(self, x: np.ndarray, name: str) -> np.ndarray:
        mean_square = np.mean(x * x, axis=-1, keepdims=True)
        epsilon = self.config.get("rms_norm_eps", 1e-6)
        return x / np.sqrt(mean_square + epsilon) * self.arrays[f"{name}.weight"]


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def top_tokens(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ids = np.sort(np.argpartition(probabilities, -TOP)[..., -TOP:])
    ids = np.take_along_axis(ids, np.argsort(-np.take_along_axis(probabilities, ids, -1), stable=True), -1)
    return ids.astype(np.int32), np.take_along_axis(probabilities, ids, -1)


def _rotate(x: np.ndarray, cos: np.ndarray, sin: np.ndarray) -> np.ndarray:
    first, second = np.split(x, 2, axis=-1)
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)
