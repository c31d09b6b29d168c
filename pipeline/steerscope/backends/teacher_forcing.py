"""Teacher forcing with gradients: how given replies' log-probabilities depend on one added vector."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from steerscope.backends.packed.attention import PACKED_ATTENTION, Pool, Span, attending, lay_out
from steerscope.backends.plain import PlainBackend
from steerscope.backends.protocol import Backend, TextRules
from steerscope.backends.taps import TappedNetwork, Taps
from steerscope.core import Site
from steerscope.errors import SteerscopeError


@dataclass(frozen=True)
class Exchange:
    """A prompt, with one reply or several."""

    prompt: Sequence[int]
    replies: Sequence[Sequence[int]]


@dataclass(frozen=True)
class _Network:
    tapped: TappedNetwork
    packs: bool
    device: torch.device
    text: TextRules


class ForcedBatch:
    """Some exchanges, run again and again with another vector at `layer`.

    Shared beginnings are computed once in a pass, and the blocks up to `layer` only in the first pass.
    """

    def __init__(self, network: _Network, layer: int, exchanges: Sequence[Exchange]) -> None:
        texts = [(exchange.prompt, reply) for exchange in exchanges for reply in exchange.replies]
        self._replies = [reply for _, reply in texts]
        self._lengths = [len(reply) for reply in self._replies]
        self.targets = torch.tensor([token for _, reply in texts for token in reply], device=network.device)
        self.positions = torch.cat([torch.arange(length) for length in self._lengths]).to(network.device)
        """Each target's place in its reply."""
        self.ends = torch.isin(self.targets, self.targets.new_tensor(sorted(network.text.end_ids)))
        self._token_count = network.text.token_count
        groups = [texts] if network.packs else [[text] for text in texts]
        self._passes = [_Pass(network, layer, group) for group in groups]

    def logprobs(self, vector: Tensor) -> Tensor:
        """[reply tokens, vocabulary], with the replies one after another."""
        logits = torch.cat([forward.logits(vector) for forward in self._passes])
        return logits[:, : self._token_count].float().log_softmax(-1)

    def target_logprobs(self, vector: Tensor) -> Tensor:
        """[reply tokens]: of the replies' own tokens."""
        return self.logprobs(vector).gather(1, self.targets[:, None])[:, 0]

    def by_token(self, describe: Callable[[Sequence[int]], Sequence[float]]) -> Tensor:
        """[reply tokens], from a function that gives a value for each token of one reply."""
        values = [value for reply in self._replies for value in describe(reply)]
        return torch.tensor(values, device=self.targets.device)

    def reply_means(self, values: Tensor) -> Tensor:
        """From [reply tokens] to [replies]."""
        return torch.stack([part.mean() for part in values.split(self._lengths)])


def forced_batches(
    backend: Backend, text: TextRules, layer: int, exchanges: Sequence[Exchange], count: int
) -> list[ForcedBatch]:
    """The exchanges, dealt into `count` batches."""
    if not isinstance(backend, PlainBackend):
        raise SteerscopeError(
            f"The {backend.name} back end does not support training, which needs gradients."
        )
    hooked = backend.hooked
    packs = backend.packs and not hooked
    tapped = TappedNetwork(backend.network, PACKED_ATTENTION if packs else None, hooked)
    network = _Network(tapped, packs, backend.device, text)
    return [ForcedBatch(network, layer, exchanges[first::count]) for first in range(count)]


class _Pass(Taps):
    def __init__(
        self,
        network: _Network,
        layer: int,
        texts: Sequence[tuple[Sequence[int], Sequence[int]]],
    ) -> None:
        # A token's place in the packed row, by the place before it, its id and whether it is steered.
        places: dict[tuple[int, int, bool], int] = {}
        positions: list[int] = []
        spans, heads = [], []
        for prompt, reply in texts:
            start, path = len(places), [-1]
            for position, token in enumerate([*prompt, *reply[:-1]]):
                path.append(places.setdefault((path[-1], token, position >= len(prompt) - 1), len(places)))
                if len(places) > len(positions):
                    positions.append(position)
            if len(places) > start:
                spans.append(Span(start, len(places) - start, np.array(path[1:])))
            heads += path[len(prompt) :]
        device = network.device
        self._tapped, self._layer = network.tapped, layer
        self._layout = lay_out(spans, device) if network.packs else None
        self._inputs = {"input_ids": torch.tensor([[token for _, token, _ in places]], device=device)}
        if self._layout:
            self._inputs["position_ids"] = torch.tensor([positions], device=device)
        self._steered = torch.tensor([[steered] for *_, steered in places], device=device)
        self._heads = torch.tensor(heads, device=device)
        self._frozen_output: Any = None

    def logits(self, vector: Tensor) -> Tensor:
        self._vector, pool = vector, Pool()
        pool.reserve(len(self._steered))
        with attending(pool, self._layout) if self._layout else nullcontext():
            logits = self._tapped.differentiable(self, use_cache=False, **self._inputs).logits
        return logits[0].to(vector.device)

    def block(self, layer: int, run: Callable[[], Any]) -> Any:
        if layer > self._layer:
            return run()
        # Blocks that cannot be packed may hand more than the residual on to later ones.
        if self._layout and self._frozen_output is not None:
            return self._frozen_output
        with torch.no_grad():
            output = run()
        if layer == self._layer:
            self._frozen_output = output
        return output

    def at(self, site: Site, activations: Tensor) -> Tensor:
        if site != Site(self._layer):
            return activations
        return activations + (self._steered * self._vector).to(activations)

    def head(self, normalised: Tensor, run: Callable[[Tensor], Tensor]) -> Tensor:
        return run(normalised.index_select(1, self._heads.to(normalised.device)))
