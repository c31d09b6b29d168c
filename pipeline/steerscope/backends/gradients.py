"""Passes with gradients over a batch of texts: through the residuals, and to vectors that are added there."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from steerscope.backends.plain import PlainBackend
from steerscope.backends.protocol import Backend
from steerscope.backends.taps import TappedNetwork, Taps
from steerscope.core import EMBEDDING, Site
from steerscope.errors import SteerscopeError


class Gradients:
    """Runs without the user's hooks, which expect one text in a pass."""

    def __init__(self, backend: Backend) -> None:
        if not isinstance(backend, PlainBackend):
            raise SteerscopeError(f"The {backend.name} back end does not support gradients.")
        self._network = TappedNetwork(backend.network)

    @torch.inference_mode(False)
    @torch.enable_grad()
    def of_levels(self, ids: Tensor, cotangents: Tensor, first: int) -> Tensor:
        """[L, texts, hidden], for `ids` [texts, positions] and `cotangents` [texts, hidden].

        A text's cotangent is put on its last residual at every position from `first` on, and each level's
        gradient is averaged over those positions.
        """
        taps = _Residuals()
        self._network.differentiable(taps, input_ids=ids.clone(), use_cache=False)
        *sources, last = taps.levels
        effect = (last[:, first:] * cotangents[:, None].to(last, copy=True)).sum()
        gradients = torch.autograd.grad(effect, sources)
        return torch.stack([gradient[:, first:].float().mean(1).to(cotangents) for gradient in gradients])

    def steered_logits(self, ids: Tensor, steered: Tensor, vectors: Mapping[int, Tensor]) -> Tensor:
        """[steered positions, vocabulary], differentiable in `vectors`, which are [texts, hidden] by layer.

        `ids` and the mask `steered` are [texts, positions], with any padding on the right.
        """
        taps = _Steering(steered, vectors)
        return self._network.differentiable(taps, input_ids=ids, use_cache=False).logits[0]


class _Steering(Taps):
    def __init__(self, steered: Tensor, vectors: Mapping[int, Tensor]) -> None:
        self._steered, self._vectors = steered, {Site(layer): added for layer, added in vectors.items()}

    def at(self, site: Site, activations: Tensor) -> Tensor:
        if site not in self._vectors:
            return activations
        return activations + (self._steered[..., None] * self._vectors[site][:, None]).to(activations)

    def head(self, normalised: Tensor, run: Callable[[Tensor], Tensor]) -> Tensor:
        return run(normalised[self._steered.to(normalised.device)][None])


class _Residuals(Taps):
    def __init__(self) -> None:
        self.levels: list[Tensor] = []

    def at(self, site: Site, activations: Tensor) -> Tensor:
        if site == EMBEDDING:
            activations = activations.detach().requires_grad_()
        self.levels.append(activations)
        return activations

    def head(self, normalised: Tensor, run: Callable[[Tensor], Tensor]) -> Tensor:
        return run(normalised[:, :1].detach())  # No logit is needed.
