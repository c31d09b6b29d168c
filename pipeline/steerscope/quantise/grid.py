"""The sixteen values that a block of weights may take, and rounding to the nearest of them."""

import torch
from torch import Tensor

from steerscope.quantise.packed import BLOCK, DEFAULT_ZERO, TOP_CODE, PackedTensor

SMALLEST_SCALE = 2.0**-24  # The least that float16 holds; it keeps a block of zeros from dividing by zero.


@torch.no_grad()
def round_plainly(weight: Tensor, zero_points: bool = False) -> PackedTensor:
    """Round-to-nearest for `weight` [N, K], on a symmetric grid unless it gets `zero_points`."""
    blocks = weight.float().unflatten(1, (-1, BLOCK))
    scales, zeros = spanning_grid(*extremes(blocks, dim=-1), zero_points)
    codes = (blocks / scales[..., None]).add_(zeros[..., None]).round_().clamp_(0, TOP_CODE).byte()
    return PackedTensor.pack(
        codes.flatten(1).cpu().numpy(), scales.cpu().numpy(), zeros.cpu().numpy() if zero_points else None
    )


def extremes(blocks: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """The least and greatest of `blocks` along `dim`, widened to include zero."""
    return blocks.amin(dim).clamp_(max=0), blocks.amax(dim).clamp_(min=0)


def spanning_grid(low: Tensor, high: Tensor, zero_points: bool) -> tuple[Tensor, Tensor]:
    """The scales and zero points that reach from `low` (at most 0) to `high` (at least 0)."""
    if zero_points:
        scales = _storable((high - low) / TOP_CODE)
        return scales, (-low / scales).round_().clamp_(0, TOP_CODE)
    # The steps run from -8 to 7, so the scale's sign gives the longer side to the largest weight.
    scales = _storable(torch.where(high > -low, high, low) / -DEFAULT_ZERO)
    return scales, torch.full_like(scales, DEFAULT_ZERO)


def _storable(scales: Tensor) -> Tensor:
    scales = scales.half().float()
    return scales.masked_fill_(scales == 0, SMALLEST_SCALE)
