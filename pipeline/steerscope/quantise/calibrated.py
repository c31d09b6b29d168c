"""Quantises a whole network in one forward pass, with the original and its 4-bit copy side by side.

Each matrix is rounded when the pass reaches it, so it sees the inputs that the rounded layers before it
give. It is first nudged to turn those into the original's outputs, which keeps errors from piling up.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from steerscope import progress
from steerscope.quantise.corpus import Sample
from steerscope.quantise.gptq import Rounder, damped, solver_device
from steerscope.quantise.packed import PackedTensor
from steerscope.quantise.passes import Batch, Pass, rough_products
from steerscope.quantise.settings import QuantisationSettings, role_of

DAMPING = 0.04
TABLE_DAMPING = 0.1
"""Higher, because a tied head is also the embedding, where every direction counts."""
RIDGE = 0.6
"""Holds the nudge back from fitting the calibration text too closely."""


def round_with_calibration(
    network: Any, settings: QuantisationSettings, samples: Sequence[Sample]
) -> dict[str, PackedTensor]:
    matrices = {name: weight for name, weight in network.named_parameters() if weight.ndim == 2}
    batch = Batch.of(samples, network.device)
    with rough_products(), progress.bar("Quantising", len(matrices)) as advance:
        side_by_side = _SideBySide(network, settings, batch, advance)
        # The head comes first, because the blocks must make up for the embedding that it may also be.
        read_by_head = Pass(network).run(batch.ids[::3])[batch.real[::3]]
        gram = read_by_head.T @ read_by_head
        for name, weight in matrices.items():
            if role_of(name) == "head":
                is_head = weight is network.get_output_embeddings().weight
                importance = damped(gram, TABLE_DAMPING) if is_head else torch.eye(len(gram)).to(gram)
                side_by_side.round(name, weight, Rounder(importance))
        side_by_side.run(batch.ids.repeat(2, 1))
    return side_by_side.packed


@dataclass(frozen=True)
class _Reading:
    """What the matrices that read one input share."""

    inputs: Tensor
    rounder: Rounder
    nudge: Tensor


class _SideBySide(Pass):
    """The first half of the batch runs on the original weights, and the second on the rounded ones."""

    def __init__(
        self, network: Any, settings: QuantisationSettings, batch: Batch, advance: Callable[[int], None]
    ) -> None:
        super().__init__(network)
        self.packed: dict[str, PackedTensor] = {}
        self._settings = settings
        self._real = batch.real[..., None]
        self._advance = advance
        self._reading: _Reading | None = None

    def round(self, name: str, weight: Tensor, rounder: Rounder) -> None:
        self.packed[name] = rounder(weight, self._settings.has_zero_points(name))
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

        writes_residual = role_of(name) in ("attention_output", "down")
        if writes_residual:
            # It aims at the original's whole residual, and errors count relative to that one's length.
            original_residual, copy_residual = self._residual.chunk(2)
            emphasis = self._real / (original_residual + original_outputs).norm(dim=-1, keepdim=True).add_(
                1e-6
            )
            shortfall = (original - copy) @ weight.T + original_residual - copy_residual
            rounder, nudge = _regress(copy * emphasis, shortfall * emphasis)
            self.round(name, weight + nudge, rounder)
        else:
            if self._reading is None or self._reading.inputs is not inputs:
                self._reading = _Reading(inputs, *_regress(copy * self._real, original - copy))
            self.round(name, weight + weight @ self._reading.nudge, self._reading.rounder)

        torch.matmul(copy, self._rounded(name).T, out=copy_outputs)
        if writes_residual:
            self._residual = self._residual + outputs
        return outputs

    def _rounded(self, name: str) -> Tensor:
        return torch.from_numpy(self.packed[name].dequantise()).to(self._real.device)


def _regress(inputs: Tensor, shortfall: Tensor) -> tuple[Rounder, Tensor]:
    """A rounder for these inputs, and the matrix M for which inputs @ M.T is nearest the shortfall."""
    inputs, shortfall = inputs.flatten(0, 1), shortfall.flatten(0, 1)
    gram, cross = ((inputs.T @ other).to(solver_device(inputs.device)) for other in (inputs, shortfall))
    nudge = torch.cholesky_solve(cross, torch.linalg.cholesky(damped(gram, RIDGE))).T
    return Rounder(damped(gram, DAMPING)), nudge.to(inputs.device)
