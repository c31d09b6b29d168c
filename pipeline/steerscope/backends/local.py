"""What the plain and packed back ends share: a network in this process, its limits, and the decode loop."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from steerscope.backends.decoding import LocalBatch
from steerscope.backends.head import Head
from steerscope.backends.networks import HookWatch, input_device
from steerscope.backends.protocol import TextRules
from steerscope.backends.runner import BatchLimits, Runner
from steerscope.backends.taps import TappedNetwork, Taps
from steerscope.core import Row, Site

_HOST_CACHE_BYTES = 2 << 30


class LocalBackend(ABC):
    """The methods without a docstring are those of `protocol.Backend`."""

    def __init__(self, network: Any) -> None:
        self.network = network
        self.config = network.config.get_text_config()
        self.layers: int = self.config.num_hidden_layers
        self.limits = self._default_limits()
        self._head = Head(network)

    @abstractmethod
    def runner(self, hooked: bool) -> Runner:
        """A runner for generation, with an empty KV cache. If `hooked`, it runs the user's hooks."""

    @property
    def device(self) -> torch.device:
        """Where the network's inputs go."""
        return input_device(self.network)

    @property
    def prefills_in_chunks(self) -> bool:
        """Whether a long prompt can be read over several passes."""
        return False

    @property
    def hooked(self) -> bool:
        return HookWatch(self.network).hooked()

    @property
    def max_rows(self) -> int:
        return self.limits.rows

    def supports(self, feature: str) -> bool:
        return feature not in ("attention", "mlp") or self._parts_add_up

    def batch(self, text: TextRules, check: Callable[[Row], None]) -> LocalBatch:
        return LocalBatch(self, text, check)

    def logits(self, residuals: Tensor) -> Tensor:
        return self._head(residuals)

    @cached_property
    def _parts_add_up(self) -> bool:
        """The parts are found by name, so this checks that each block adds just those two to its input."""
        seen, ids = _Everything(), torch.tensor([[5, 6]], device=self.device)
        TappedNetwork(self.network)(seen, input_ids=ids, use_cache=False)
        tolerance = 1e-4 if self.network.dtype == torch.float32 else 2e-2
        for layer in range(self.layers):
            after, sites = (
                seen[Site(layer)],
                (Site.of_level(layer), Site(layer, "attention"), Site(layer, "mlp")),
            )
            parts = [seen[site] for site in sites if site in seen and seen[site].shape == after.shape]
            if len(parts) < len(sites) or (sum(parts) - after).norm() > tolerance * after.norm():
                return False
        return True

    def _default_limits(self) -> BatchLimits:
        config, device = self.config, self.device
        heads = getattr(config, "num_attention_heads", 1)
        head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
        width = (getattr(config, "num_key_value_heads", None) or heads) * head_size
        token_bytes = 2 * self.layers * width * self.network.dtype.itemsize
        if device.type == "cuda":  # a quarter, because the pool doubles as it grows
            idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
            free = torch.cuda.mem_get_info(device)[0] + idle
            graphs = os.environ.get("STEERSCOPE_CUDA_GRAPHS") != "0"
            return BatchLimits(
                512, 4096, free // 4 // token_bytes, graphs, chunk_tokens=2048, overhead_tokens=512
            )
        return BatchLimits(256, 1024, _HOST_CACHE_BYTES // token_bytes)


class _Everything(Taps, dict[Site, Tensor]):
    parts = True

    def at(self, site: Site, activations: Tensor) -> Tensor:
        self[site] = activations.to("cpu", torch.float32, copy=True)
        return activations
