"""Applies a network's own ending to given residuals: final norm, head, and any scaling or capping.

Architectures do these in their own ways, so the network itself is called, with every block skipped.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from steerscope.backends.networks import input_device
from steerscope.backends.taps import TappedNetwork, Taps
from steerscope.core import Site

_MOST_LOGITS = 1 << 25


class Head:
    def __init__(self, network: Any) -> None:
        self._network = network
        # The caller of a skipped block still unpacks its output, so one token's is computed once and kept.
        self._stand_ins: dict[tuple[torch.device, torch.dtype], dict[int, Any]] = defaultdict(dict)

    def __call__(self, residuals: Tensor, tokens: Tensor | None = None) -> Tensor:
        """From [n, hidden] to [n, vocabulary], or to [n, len(tokens)] for only those tokens."""
        network, linear = self._network, self._network.get_output_embeddings()
        sliceable = (
            type(linear) is nn.Linear and type(linear.weight) is nn.Parameter and not linear.weight.is_meta
        )
        if tokens is not None and not sliceable:
            return self(residuals)[:, tokens]
        stand_ins = self._stand_ins[input_device(network), network.dtype]
        last = Site(network.config.get_text_config().num_hidden_layers - 1)
        ids = torch.zeros((1, 1), dtype=torch.long, device=input_device(network))
        ending = _Ending(stand_ins, last, residuals, linear, tokens)
        logits = TappedNetwork(network)(ending, input_ids=ids, use_cache=False).logits
        return logits.reshape(len(residuals), -1).to(residuals.device, torch.float32)


def slices(count: int, vocabulary: int, device: torch.device) -> list[slice]:
    """Splits `count` residuals, so that each part's logits fit in memory."""
    size = _MOST_LOGITS // vocabulary * (1 if device.type == "cpu" else 8)
    return [slice(start, start + size) for start in range(0, count, size)]


class _Ending(Taps):
    def __init__(
        self,
        stand_ins: dict[int, Any],
        last: Site,
        residuals: Tensor,
        linear: nn.Linear,
        tokens: Tensor | None,
    ) -> None:
        self._stand_ins, self._last, self._residuals = stand_ins, last, residuals
        self._linear, self._tokens = linear, tokens

    def block(self, layer: int, run: Callable[[], Any]) -> Any:
        if layer not in self._stand_ins:
            self._stand_ins[layer] = run()
        return self._stand_ins[layer]

    def at(self, site: Site, activations: Tensor) -> Tensor:
        return self._residuals[:, None].to(activations) if site == self._last else activations

    def head(self, normalised: Tensor, run: Callable[[Tensor], Tensor]) -> Tensor:
        if self._tokens is None:
            return run(normalised)
        weight, bias = self._linear.weight, self._linear.bias
        tokens = self._tokens.to(weight.device)
        return nn.functional.linear(
            normalised.to(weight), weight[tokens], None if bias is None else bias[tokens]
        )
