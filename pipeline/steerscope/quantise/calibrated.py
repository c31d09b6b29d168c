"""Quantises a whole network in one forward pass, with the original and its 4-bit copy side by side.

Each matrix is rounded when the pass reaches it, so it sees the inputs that the rounded layers before it
give. A ridge regression first corrects it to turn those into the original's outputs, so errors do not
accumulate.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from steerscope import progress
from steerscope.quantise.corpus import Sample
from steerscope.quantise.gptq import Rounder, damped, solver_device
from steerscope.quantise.packed import PackedTensor
from steerscope.quantise.passes import ForwardPass, PaddedBatch, rough_products
from steerscope.quantise.settings import QuantisationSettings, Role

DAMPING = 0.04
"""Added to a Hessian's diagonal, as a fraction of its mean."""
HEAD_DAMPING = 0.1
"""Higher, because a tied head is also the embedding, where every direction counts."""
RIDGE = 0.6
"""Keeps the correction from overfitting the calibration data."""


def round_with_calibration(
    network: Any, roles: Mapping[str, Role], settings: QuantisationSettings, samples: Sequence[Sample]
) -> dict[str, PackedTensor]:
    """The matrices of `network` that `roles` lists, rounded by GPTQ with `samples` as calibration data."""
    batch = PaddedBatch.of(samples, network.device)
    with rough_products(), progress.bar("Quantising", len(roles)) as advance:
        side_by_side = _SideBySide(network, roles, settings, batch, advance)
        # The head comes first, because the blocks must make up for the embedding that it may also be.
        read_by_head = ForwardPass(network).run(batch.ids[::3])[batch.real[::3]]
        hessian = read_by_head.T @ read_by_head
        for name, role in roles.items():
            if role == "head":
                weight = network.get_parameter(name)
                is_head = weight is network.get_output_embeddings().weight
                own = damped(hessian, HEAD_DAMPING) if is_head else torch.eye(len(hessian)).to(hessian)
                side_by_side.round(name, weight, Rounder(own))
        side_by_side.run(batch.ids.repeat(2, 1))
    return side_by_side.packed


@dataclass(frozen=True)
class _SharedInput:
    """What the matrices that read one input share."""

    inputs: Tensor
    rounder: Rounder
    correction: Tensor


class _SideBySide(ForwardPass):
    """The first half of the batch runs on the original weights, and the second on the rounded ones."""

    def __init__(
        self,
        network: Any,
        roles: Mapping[str, Role],
        settings: QuantisationSettings,
        batch: PaddedBatch,
        advance: Callable[[int], None],
    ) -> None:
        super().__init__(network)
        self.packed: dict[str, PackedTensor] = {}
        self._roles, self._settings = roles, settings
        self._real = batch.real[..., None]
        self._advance = advance
        self._shared: _SharedInput | None = None

    def round(self, name: str, weight: Tensor, rounder: Rounder) -> None:
        self.packed[name] = rounder(weight, self._roles[name] in self._settings.zero_points)
        self._advance(1)

    def embed(self, name: str, weight: Tensor, ids: Tensor) -> Tensor:
        ids = ids.chunk(2)[0]
        self._residual = torch.cat([weight[ids].float(), self._rounded(name)[ids]])
        return self._residual

    def multiply(self, name: str, weight: Tensor, inputs: Tensor) -> Tensor:
        weight = weight.float()
        original, copy = inputs.float().chunk(2)
        outputs = weight.new_empty((*inputs.shape[:-1], len(weight)))
        original_outputs, copy_outputs = outputs.chunk(2)
        torch.matmul(original, weight.T, out=original_outputs)

        writes_residual = self._roles[name] in ("attention_output", "down")
        if writes_residual:
            # The target is the original's whole residual, and errors count relative to its norm.
            original_residual, copy_residual = self._residual.chunk(2)
            length = (original_residual + original_outputs).norm(dim=-1, keepdim=True).add_(1e-6)
            emphasis = self._real / length
            shortfall = (original - copy) @ weight.T + original_residual - copy_residual
            rounder, correction = _regress(copy * emphasis, shortfall * emphasis)
            self.round(name, weight + correction, rounder)
        else:
            if self._shared is None or self._shared.inputs is not inputs:
                self._shared = _SharedInput(inputs, *_regress(copy * self._real, original - copy))
            self.round(name, weight + weight @ self._shared.correction, self._shared.rounder)

        torch.matmul(copy, self._rounded(name).T, out=copy_outputs)
        if writes_residual:
            self._residual = self._residual + outputs
        return outputs

    def _rounded(self, name: str) -> Tensor:
        return torch.from_numpy(self.packed[name].dequantise()).to(self._real.device)


def _regress(inputs: Tensor, shortfall: Tensor) -> tuple[Rounder, Tensor]:
    """A rounder for these inputs, and the matrix M for which inputs @ M.T is nearest the shortfall."""
    inputs, shortfall = inputs.flatten(0, 1), shortfall.flatten(0, 1)
    hessian, cross = ((inputs.T @ other).to(solver_device(inputs.device)) for other in (inputs, shortfall))
    correction = torch.cholesky_solve(cross, torch.linalg.cholesky(damped(hessian, RIDGE))).T
    return Rounder(damped(hessian, DAMPING)), correction.to(inputs.device)
