"""The model, top to bottom: blocks, readout and choose. Its family says what each block holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from steerscope.export.builder import ABSENT
from steerscope.export.layers import Layers, Residual
from steerscope.export.tensors import GROUP

TOP = 10

Steer = Callable[[int, Residual], str]
"""Takes a layer and its output, and gives that output's update with the steering added."""


@dataclass(frozen=True)
class Lengths:
    """Where attention stands in the KV cache."""

    last_position: str
    """int32 [rows]"""
    total: str
    """int32 [1]: cached positions and new ones."""


@dataclass(frozen=True)
class Distribution:
    """A softmax before its division, which only the few tokens that are read need."""

    scores: str
    weights: str
    total: str
    group_maxima: str


class ModelGraph(Layers):
    """Writes the model's parts into a graph."""

    def blocks(self, ids: str, lengths: Lengths, steering: Sequence[Steer]) -> tuple[list[str], str]:
        """The L + 1 residuals [rows, positions, hidden], and the last one normalised."""
        levels = []
        h = Residual(self.embed(ids))
        for k in range(self.tensors.shape.layers):
            level, qkv = self.normed_linear(h, f"{k}.attention_norm", f"{k}.qkv")
            levels.append(level)
            h = Residual(level, self.linear(self._attend(k, qkv, lengths), f"{k}.out"))
            attended, gated = self.normed_swiglu(h, f"{k}.mlp_norm", f"{k}.gate", f"{k}.up")
            h = Residual(attended, self.linear(gated, f"{k}.down"))
            for steer in steering:
                h = Residual(attended, steer(k, h))
        level, normed = self.add_and_norm(h, self.small("final_norm"))
        return [*levels, level], normed

    def logits(self, normed: str) -> str:
        """float32 [..., hidden] to [..., padded vocabulary], where the padding can never win."""
        tensors, mask = self.tensors, ABSENT
        if padding := tensors.padded_token_count - tensors.token_count:
            zeros = self._filled(tensors.token_count, 0)
            mask = self.graph.op("Concat", zeros, self._filled(padding, -1e30), axis=0)
        return self.linear(normed, tensors.head, bias=mask)

    def readout(self, residuals: str) -> str:
        """float32 [n, levels, hidden] to each level's logits."""
        g = self.graph
        scale = g.constant(self.tensors.small["final_norm"], np.float32)
        _, normed = self.add_and_norm(Residual(residuals), scale)
        return self.logits(normed)

    def softmax(self, scores: str) -> Distribution:
        """Of `scores`, [n, levels, padded vocabulary]."""
        g = self.graph
        maxima = self._reduce_groups("ReduceMax", scores, 0, 0)
        weights = g.op("Exp", g.op("Sub", scores, g.op("ReduceMax", maxima, g.constant([-1]))))
        return Distribution(scores, weights, self._reduce("ReduceSum", weights, 0, 0), maxima)

    def top_tokens(self, softmax: Distribution) -> tuple[str, str, str]:
        """The ids, scores and probabilities of the exact top ten, which lie in the ten best groups.

        One TopK over the whole vocabulary would take some 170 dispatches.
        """
        g = self.graph
        wanted = min(TOP, self.tensors.padded_token_count // GROUP)
        _, groups = g.ops("TopK", 2, softmax.group_maxima, g.constant([wanted]))
        candidates = g.reshape(g.op("Gather", g.reshape(self._every_id(), -1, GROUP), groups), 0, 0, -1)
        scores = g.op("GatherElements", softmax.scores, g.cast(candidates, np.int32), axis=-1)
        scores, best = g.ops("TopK", 2, scores, g.constant([TOP]))
        ids = g.cast(g.op("GatherElements", candidates, best, axis=-1), np.int32)
        return ids, scores, g.op("Div", g.op("GatherElements", softmax.weights, ids, axis=-1), softmax.total)

    def mark_repeat(self, penalties: str, previous: str, penalty: str) -> str:
        """`penalties` [rows, vocabulary], with `penalty` at each row's previous token."""
        g = self.graph
        return g.op("Where", g.op("Equal", g.cast(self._every_id(), np.int32), previous), penalty, penalties)

    def penalise(self, logits: str, penalties: str) -> str:
        """transformers' repetition penalty: `penalties` divide positive `logits`, and multiply others."""
        g = self.graph
        return g.op("Min", g.op("Mul", logits, penalties), g.op("Div", logits, penalties))

    def choose(self, logits: str, offsets: str) -> str:
        """The next token [rows, 1].

        `offsets` holds the loop guard's bans, and the Gumbel noise that turns the maximum into a draw.
        """
        g, every_id = self.graph, self._every_id()
        scores = g.op("Add", logits, offsets)
        # ArgMax would walk the vocabulary on one GPU thread.
        is_best = g.op("Equal", scores, self._reduce("ReduceMax", scores, 0))
        best_ids = g.op("Where", is_best, every_id, g.constant(self.tensors.token_count - 1, np.float32))
        return g.cast(self._reduce("ReduceMin", best_ids, 0), np.int32)

    def _attend(self, k: int, qkv: str, lengths: Lengths) -> str:
        g, shape = self.graph, self.tensors.shape
        if shape.blocks[k].qk_norms:
            counts = g.constant([shape.heads, shape.kv_heads, shape.kv_heads])
            q, key, v = g.ops("Split", 3, g.reshape(qkv, 0, 0, -1, shape.head_size), counts, axis=2)
            q, key = self.norm(q, self.small(f"{k}.q_norm")), self.norm(key, self.small(f"{k}.k_norm"))
            qkv = g.reshape(g.op("Concat", q, key, v, axis=2), 0, 0, -1)

        def cache(length: str) -> list[int | str]:
            return ["rows", shape.kv_heads, length, shape.head_size]

        past = [g.input(f"past.{k}.{part}", self.dtype, cache("past")) for part in ("key", "value")]
        attended, *present = g.ops(
            "GroupQueryAttention",
            3,
            *(qkv, ABSENT, ABSENT, *past, lengths.last_position, lengths.total),
            *(self.small("cos"), self.small("sin")),
            num_heads=shape.heads,
            kv_num_heads=shape.kv_heads,
            do_rotary=1,
        )
        for part, value in zip(("key", "value"), present, strict=True):
            g.output(f"present.{k}.{part}", value, self.dtype, cache("present"))
        return attended

    def _reduce(self, kind: str, values: str, *leading: int) -> str:
        """Over the vocabulary, in two stages: in one, a single workgroup would walk all of it."""
        return self.graph.op(kind, self._reduce_groups(kind, values, *leading), self.graph.constant([-1]))

    def _reduce_groups(self, kind: str, values: str, *leading: int) -> str:
        g = self.graph
        return g.op(kind, g.reshape(values, *leading, -1, GROUP), g.constant([-1]), keepdims=0)

    def _every_id(self) -> str:
        """As floats, which hold them exactly: WebGPU gathers and reduces nothing else."""
        limits = (0, self.tensors.padded_token_count, 1)
        return self.graph.op("Range", *(self.graph.constant(limit, np.float32) for limit in limits))

    def _filled(self, size: int, value: float) -> str:
        return self.graph.op("Expand", self.graph.constant(value, np.float32), self.graph.constant([size]))
