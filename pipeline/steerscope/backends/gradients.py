"""How the last residual depends on every earlier one, by backpropagation."""

from collections.abc import Callable

import torch
from torch import Tensor

from steerscope.backends.plain import PlainBackend
from steerscope.backends.protocol import Backend
from steerscope.backends.taps import TappedNetwork, Taps
from steerscope.core import EMBEDDING, Site
from steerscope.errors import SteerscopeError


class LevelGradients:
    """Runs without the user's hooks, which expect one text in a pass."""

    def __init__(self, backend: Backend) -> None:
        if not isinstance(backend, PlainBackend):
            raise SteerscopeError(f"The {backend.name} back end does not support gradients.")
        self._network = TappedNetwork(backend.network)

    @torch.inference_mode(False)
    @torch.enable_grad()
    def __call__(self, ids: Tensor, cotangents: Tensor, first: int) -> Tensor:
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
