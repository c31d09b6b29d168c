"""Decides how a network is run on its device: packed or one row at a time, and within which limits."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from steerscope.backends.packed.attention import UnpackableError
from steerscope.backends.packed.passes import Context, Feed, PackedRunner, Reading, Runner, SerialRunner
from steerscope.backends.taps import Taps, Twin
from steerscope.core.vectors import Floats

_HOST_CACHE_BYTES = 2 << 30
_IDLE_TOKENS = 4096
_GRAPH_SLOTS = 1 << 15  # roomy, because graphs are recorded again whenever the pool grows
_UNSTATED_CONTEXT = 8192
_PACKABLE_LAYERS = {"full_attention", "sliding_attention"}


@dataclass(frozen=True)
class Limits:
    rows: int
    """Decoded together. Further rows wait their turn."""
    pass_tokens: int
    """A pass takes no further prompt once it has this many tokens."""
    cached_tokens: int
    """Keys and values held for all rows together. One row alone may exceed it."""
    graphs: bool = False
    chunk_tokens: int = 256
    """Of one owner's prompt, prefilled in one pass."""
    overhead_tokens: int = 16
    """A pass's fixed cost, as the number of tokens that take as long."""


class Engine:
    def __init__(self, network: Any) -> None:
        self.network = network
        self.config = network.config.get_text_config()
        self.layers: int = self.config.num_hidden_layers
        self.context_length: int = getattr(self.config, "max_position_embeddings", None) or _UNSTATED_CONTEXT
        self.limits = self._default_limits()

    def runner(self, decoding: bool = False) -> Runner:
        if not self.packs:
            return SerialRunner(self.network)
        cached = self.limits.cached_tokens
        graph_slots = min(_GRAPH_SLOTS, cached) if decoding and self.limits.graphs else 0
        return PackedRunner(self.network, min(_IDLE_TOKENS, cached // 4), graph_slots)

    def replay(self, feeds: Sequence[tuple[Context, Reading]]) -> Iterator[tuple[int, Floats]]:
        """Yields each reading's index and values, in an order that puts like beginnings side by side."""
        runner = self.runner()
        order = sorted(range(len(feeds)), key=lambda index: feeds[index][0].ids)
        queued = []
        for index in order:
            context, reading = feeds[index]
            runner.queue(Feed(context, False, [reading]))
            queued.append(index)
            if (
                index == order[-1]
                or runner.queued_tokens >= self.limits.pass_tokens
                or len(queued) >= self.limits.rows
            ):
                runner.run()
                for done in queued:
                    runner.release(feeds[done][0])
                    yield done, vars(feeds[done][1]).pop("values")
                queued = []

    def logits(self, residuals: Tensor) -> Tensor:
        """The network's own ending (final norm, head, any scaling or capping) on [n, hidden] residuals."""
        ending = _Ending(self.layers - 1, residuals)
        ids = torch.zeros((1, 1), dtype=torch.long, device=self.network.device)
        logits = Twin(self.network)(ending, input_ids=ids, use_cache=False).logits
        return logits.reshape(len(residuals), -1).to(residuals.device, torch.float32)

    @cached_property
    def packs(self) -> bool:
        """Whether rows can share a pass: the architecture must allow it, and give the same answer."""
        suitable = (
            self.network.is_backend_compatible()
            and self._has_plain_attention
            and len({parameter.device for parameter in self.network.parameters()}) == 1
        )
        try:
            return suitable and self._packed_agrees()
        except UnpackableError:
            return False

    @cached_property
    def prefills_in_chunks(self) -> bool:
        """Not with a recurrent state, which transformers can only advance by one token at a time."""
        return self.packs or (self._has_plain_attention and self._returns_kv_cache())

    def _returns_kv_cache(self) -> bool:
        runner, context = SerialRunner(self.network), Context([5, 6], 2, None)
        runner.queue(Feed(context, True))
        runner.run()
        return bool(context.caches)

    @property
    def _has_plain_attention(self) -> bool:
        rope = repr(getattr(self.config, "rope_parameters", None))
        follows_length = "'dynamic'" in rope or "'longrope'" in rope  # these depend on the longest row
        return set(getattr(self.config, "layer_types", None) or ()) <= _PACKABLE_LAYERS and not follows_length

    def _packed_agrees(self) -> bool:
        def last_level(runner: Runner, sequences: list[list[int]]) -> Floats:
            reading = Reading(len(sequences[-1]) - 1, [self.layers])
            for ids in sequences:
                runner.queue(Feed(Context(ids, len(ids), None), False, [reading]))
            runner.run()
            return reading.values

        ids = [5, 6, 7, 8]
        expected = last_level(SerialRunner(self.network), [ids])
        found = last_level(PackedRunner(self.network, 0), [[5, 6, 9, 10], ids])
        # TF32 rounds a product's inputs as coarsely as float16 does.
        tf32 = self.network.device.type == "cuda" and torch.backends.cuda.matmul.fp32_precision == "tf32"
        tolerance = 1e-3 if self.network.dtype == torch.float32 and not tf32 else 0.1
        return bool(np.linalg.norm(found - expected) <= tolerance * np.linalg.norm(expected))

    def _default_limits(self) -> Limits:
        config, device = self.config, self.network.device
        heads = getattr(config, "num_attention_heads", 1)
        head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
        width = (getattr(config, "num_key_value_heads", None) or heads) * head_size
        token_bytes = 2 * self.layers * width * self.network.dtype.itemsize
        if device.type == "cuda":  # a quarter, because the pool doubles as it grows
            idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
            free = torch.cuda.mem_get_info(device)[0] + idle
            graphs = os.environ.get("STEERSCOPE_CUDA_GRAPHS") != "0"
            return Limits(512, 4096, free // 4 // token_bytes, graphs, chunk_tokens=2048, overhead_tokens=512)
        return Limits(256, 1024, _HOST_CACHE_BYTES // token_bytes)


class _Ending(Taps):
    def __init__(self, last_layer: int, residuals: Tensor) -> None:
        self._last_layer = last_layer
        self._residuals = residuals

    def after_block(self, layer: int, residual: Tensor) -> Tensor:
        return self._residuals[:, None].to(residual) if layer == self._last_layer else residual
