"""The sixteen values that a block of weights may take, and rounding to the nearest of them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from steerscope.quantise.packed import BLOCK, DEFAULT_ZERO, TOP_CODE, PackedTensor

SMALLEST_SCALE = 2.0**-24  # The least that float16 holds; it keeps a block of zeros from dividing by zero.


@dataclass(frozen=True)
class Grid:
    scales: Tensor
    """[N, K / 32, 1], each exact in float16."""
    zeros: Tensor | None

    def steps(self, blocks: Tensor) -> Tensor:
        """How many scales from zero each weight of [N, K / 32, 32] is rounded to."""
        steps = (blocks / self.scales).round_()
        if self.zeros is None:
            return steps.clamp_(-DEFAULT_ZERO, TOP_CODE - DEFAULT_ZERO)
        return steps.add_(self.zeros).clamp_(0, TOP_CODE).sub_(self.zeros)

    def pack(self, steps: Tensor) -> PackedTensor:
        codes = steps.reshape(len(steps), -1, BLOCK) + (DEFAULT_ZERO if self.zeros is None else self.zeros)
        zeros = None if self.zeros is None else self.zeros[..., 0].cpu().numpy()
        return PackedTensor.pack(codes.byte().cpu().numpy(), self.scales[..., 0].cpu().numpy(), zeros)


def spanning_grid(low: Tensor, high: Tensor, zero_points: bool) -> Grid:
    """The grid that reaches from `low` (at most 0) to `high` (at least 0)."""
    if zero_points:
        scales = _storable((high - low) / TOP_CODE)
        return Grid(scales, (-low / scales).round_().clamp_(0, TOP_CODE))
    # The codes reach from -8 to 7, so the scale's sign gives the longer side to the largest weight.
    return Grid(_storable(torch.where(high > -low, high, low) / -DEFAULT_ZERO), None)


def extremes(blocks: Tensor) -> tuple[Tensor, Tensor]:
    return blocks.amin(-1, keepdim=True).clamp_(max=0), blocks.amax(-1, keepdim=True).clamp_(min=0)


def round_plainly(weight: Tensor, zero_points: bool = False) -> PackedTensor:
    blocks = weight.float().unflatten(1, (-1, BLOCK))
    grid = spanning_grid(*extremes(blocks), zero_points)
    return grid.pack(grid.steps(blocks))


def _storable(scales: Tensor) -> Tensor:
    scales = scales.half().float()
    return scales.masked_fill_(scales == 0, SMALLEST_SCALE)
