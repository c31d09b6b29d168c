"""Any family's model in plain numpy: no KV cache, no batch, nothing fused.

It shares the family's description with the exporter, and none of its arithmetic but RoPE's tables.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from steerscope.families import Architecture, Block, Linear, describe
from steerscope.reference.edits import PlacedTerm
from steerscope.reference.rotary import rotary_tables

TOP = 10


@dataclass(frozen=True)
class Reference:
    """A model that is slow and easy to check.

    Example:
        >>> reference = Reference(weights.config, weights.arrays(), weights.token_count)
        >>> ids, probabilities = reference.lens(reference.forward([1, 2, 3])[-1])
    """

    config: Mapping[str, Any]
    """The checkpoint's config.json."""
    arrays: Mapping[str, np.ndarray]
    """Floats, under the checkpoint's own names."""
    token_count: int
    """The tokenizer's size. Further rows of the head are padding."""

    @cached_property
    def architecture(self) -> Architecture:
        """What the family makes of `config`."""
        return describe(self.config)

    def forward(
        self,
        ids: Sequence[int],
        steering: np.ndarray | None = None,
        steer_from: int = 0,
        terms: Sequence[PlacedTerm] = (),
    ) -> np.ndarray:
        """Residuals [positions, L + 1, hidden]: the embedding, then each block's output.

        Row k of `steering` [L, hidden] is added to block k's output, from position `steer_from` on.
        Then that layer's `terms` are applied, in order.
        """
        rotary = rotary_tables(self.architecture, len(ids))
        h = self.arrays[f"{self.architecture.embedding}.weight"][list(ids)]
        levels = [h]
        for layer, block in enumerate(self.architecture.blocks):
            h = h + self._attention(self._norm(h, block.attention_norm), block, rotary)
            h = h + self._mlp(self._norm(h, block.mlp_norm), block)
            if steering is not None:
                h[steer_from:] += steering[layer]
            for term in terms:
                if term.layer == layer:
                    h = term.apply(h)
            levels.append(h)
        return np.stack(levels, axis=1)

    def logits(self, residuals: np.ndarray) -> np.ndarray:
        """[..., hidden] to [..., token_count]. Each residual is normalised by its own length."""
        head = self.arrays[f"{self.architecture.head}.weight"]
        normed = self._norm(residuals, self.architecture.final_norm).reshape(-1, residuals.shape[-1])
        return (normed @ head[: self.token_count].T).reshape(*residuals.shape[:-1], self.token_count)

    def probabilities(self, residuals: np.ndarray) -> np.ndarray:
        """The softmax of the `logits` of `residuals`."""
        return softmax(self.logits(residuals))

    def lens(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ids and probabilities [..., 10] of the likeliest tokens, best first."""
        return top_tokens(self.probabilities(residuals))

    def _attention(self, x: np.ndarray, block: Block, rotary: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        positions, size = len(x), self.architecture.head_size
        q, k, v = (  # [heads, positions, size]
            self._linear(x, linear).reshape(positions, -1, size).swapaxes(0, 1)
            for linear in (block.query, block.key, block.value)
        )
        if block.qk_norms:
            q, k = self._norm(q, block.qk_norms[0]), self._norm(k, block.qk_norms[1])
        q, k = _rotate(q, *rotary), _rotate(k, *rotary)
        k, v = (np.repeat(shared, len(q) // len(shared), axis=0) for shared in (k, v))
        scores = np.where(np.tri(positions, dtype=bool), q @ k.swapaxes(1, 2) * size**-0.5, -np.inf)
        return self._linear((softmax(scores) @ v).swapaxes(0, 1).reshape(positions, -1), block.output)

    def _mlp(self, x: np.ndarray, block: Block) -> np.ndarray:
        gate = self._linear(x, block.gate)
        silu = gate * (1 + np.tanh(gate / 2)) / 2  # This form of the sigmoid cannot overflow.
        return self._linear(silu * self._linear(x, block.up), block.down)

    def _linear(self, x: np.ndarray, linear: Linear) -> np.ndarray:
        bias = self.arrays[f"{linear.name}.bias"] if linear.bias else 0
        return x @ self.arrays[f"{linear.name}.weight"].T + bias

    def _norm(self, x: np.ndarray, name: str) -> np.ndarray:
        mean_square = np.mean(x * x, axis=-1, keepdims=True)
        return x / np.sqrt(mean_square + self.architecture.epsilon) * self.arrays[f"{name}.weight"]


def softmax(logits: np.ndarray) -> np.ndarray:
    """Over the last axis of `logits`."""
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def top_tokens(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ids and values [..., 10] of the largest `scores`, best first. Ties go to the lower id."""
    ids = np.sort(np.argpartition(scores, -TOP)[..., -TOP:])
    ids = np.take_along_axis(ids, np.argsort(-np.take_along_axis(scores, ids, -1), stable=True), -1)
    return ids.astype(np.int32), np.take_along_axis(scores, ids, -1)


def _rotate(x: np.ndarray, cos: np.ndarray, sin: np.ndarray) -> np.ndarray:
    first, second = np.split(x, 2, axis=-1)
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)
