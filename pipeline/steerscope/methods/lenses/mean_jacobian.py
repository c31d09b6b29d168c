"""Estimates each level's mean Jacobian: how a change to its residual moves the last one, there or later.

One backward pass gives one row of every level's Jacobian: the same cotangent is put on the last residual at all
positions, and the gradient is averaged over positions. A round takes one pass for each vector of an orthogonal
basis. The method is from "Verbalizable Representations Form a Global Workspace in Language Models" (2026).
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from steerscope import progress
from steerscope.backends.taps import TappedNetwork, Taps
from steerscope.core import EMBEDDING, Site
from steerscope.model.model import LanguageModel
from steerscope.quantise.gptq import solver_device

SKIPPED_POSITIONS = 4
"""The first positions are attention sinks, and behave like no others."""
_ACTIVATIONS_AT_ONCE = {"cpu": 2**24, "cuda": 2**29}
"""Tokens times layers times width. A backward pass keeps about a hundred bytes for each."""


def mean_jacobians(model: LanguageModel, texts: Sequence[Sequence[int]], rounds: int) -> Tensor:
    """[L, hidden, hidden], for all levels but the last, such that `change @ jacobian` is the effect.

    The `texts` have one length.
    """
    layers, hidden, device = model.identity.layers, model.identity.hidden_size, solver_device(model.device)
    network, ids = TappedNetwork(model.network), torch.tensor(texts, device=model.device)
    at_once = max(_ACTIVATIONS_AT_ONCE[device.type] // (ids.shape[1] * layers * hidden), 1)
    random = torch.Generator().manual_seed(0)
    total = torch.zeros(layers, hidden, hidden, device=device)
    with progress.bar("Fitting the Jacobian lens", rounds * hidden) as advance:
        for _ in range(rounds):
            basis = torch.linalg.qr(torch.randn(hidden, hidden, generator=random).to(device)).Q
            chosen = torch.randint(len(ids), [hidden], generator=random)
            for cotangents, some in zip(basis.split(at_once), chosen.split(at_once), strict=True):
                gradients = _gradients(network, ids[some], cotangents).to(device)
                total += gradients.mT @ cotangents
                advance(len(some))
    return total / rounds


@torch.enable_grad()
def _gradients(network: TappedNetwork, ids: Tensor, cotangents: Tensor) -> Tensor:
    """[L, texts, hidden]"""
    taps = _Residuals()
    network.differentiable(taps, input_ids=ids, use_cache=False)
    *sources, last = taps.levels
    skipped = min(SKIPPED_POSITIONS, ids.shape[1] // 2)
    effect = (last[:, skipped:] * cotangents[:, None].to(last)).sum()
    gradients = torch.autograd.grad(effect, sources)
    return torch.stack([gradient[:, skipped:].float().mean(1).to(ids.device) for gradient in gradients])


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
