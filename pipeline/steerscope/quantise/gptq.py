"""GPTQ (Frantar et al., 2022): weights are rounded in turn, and later ones make up for each error.

It is written here because the format decides the method: signed float16 scales, zero points tensor by tensor,
a head that is also the embedding, and no index of groups, which WebGPU's MatMulNBits lacks. So activation
order (by the Hessian's diagonal) sorts whole blocks, and columns within each block. A block's scale is chosen
by rounding it with several, and keeping the one with the least loss.
"""

import torch
from torch import Tensor

from steerscope.quantise.grid import extremes, spanning_grid
from steerscope.quantise.packed import BLOCK, TOP_CODE, PackedTensor

CLIP_RATIOS = (1.05, 1.0, 0.96, 0.92, 0.88, 0.84)
"""The grids that are tried, as fractions of the range of a block's weights."""
CPU_ROWS = 4096
"""Rows rounded at once: few enough to stay in the CPU's cache."""


def solver_device(device: torch.device) -> torch.device:
    """Where to factorise matrices from `device`: Apple's GPU back end lacks the routines."""
    return device if device.type == "cuda" else torch.device("cpu")


def damped(hessian: Tensor, damping: float) -> Tensor:
    """A copy of `hessian`, with `damping` times the mean of its diagonal added to the diagonal."""
    hessian = hessian.clone()
    hessian.diagonal().add_(damping * hessian.diagonal().mean() + 1e-20)
    return hessian


class Rounder:
    """Rounds any matrix W that reads the same inputs X, so that X @ W.T changes little."""

    def __init__(self, hessian: Tensor) -> None:
        """`hessian` is X.T @ X, damped."""
        hessian = hessian.to(solver_device(hessian.device))
        importance = hessian.diagonal().view(-1, BLOCK)
        self._block_order = importance.sum(1).argsort(descending=True)
        within = importance.argsort(descending=True)[self._block_order]
        self._order = (within + BLOCK * self._block_order[:, None]).flatten()
        # hessian = root @ root.T (Cholesky, upper triangular), so errors E [K, N] cost |root.T @ E|².
        backwards = self._order.flip(0)
        self._root = torch.linalg.cholesky(hessian[backwards][:, backwards]).flip(0, 1)
        self._feedback = (self._root / self._root.diagonal()).T.contiguous()

    def __call__(self, weight: Tensor, zero_points: bool) -> PackedTensor:
        """Rounds `weight` [N, K], with or without `zero_points`."""
        weight = weight.to(self._root)
        parts = [
            self._round(rows.T[self._order].contiguous(), zero_points)
            for rows in weight.split(CPU_ROWS if weight.is_cpu else len(weight))
        ]
        codes, scales, zeros = (torch.cat(part).cpu().numpy() for part in zip(*parts, strict=True))
        return PackedTensor.pack(codes, scales, zeros if zero_points else None)

    def _round(self, weight: Tensor, zero_points: bool) -> tuple[Tensor, Tensor, Tensor]:
        """From [K, N] in rounding order to codes [N, K], scales and zeros [N, K / 32] in the stored order."""
        errors = torch.empty_like(weight)
        blocks = []
        for start in range(0, len(weight), BLOCK):
            block = slice(start, start + BLOCK)
            owed = self._feedback[block, :start] @ errors[:start]
            shift = torch.linalg.solve_triangular(self._feedback[block, block], owed, upper=False)
            codes, scale, zero = self._round_block(weight[block] + shift, block, zero_points)
            errors[block] = weight[block] - (codes - zero) * scale
            blocks.append((codes.byte(), scale, zero))
        codes, scales, zeros = (torch.stack(part) for part in zip(*blocks, strict=True))
        places = self._block_order.argsort()
        return codes.flatten(0, 1)[self._order.argsort()].T, scales[places].T, zeros[places].T

    def _round_block(self, target: Tensor, block: slice, zero_points: bool) -> tuple[Tensor, Tensor, Tensor]:
        """From [32, N] to codes [32, N], scales [N] and zeros [N]. All grids are tried side by side."""
        ratios = target.new_tensor(CLIP_RATIOS)[:, None]
        low, high = extremes(target, dim=0)
        scales, zeros = (part.flatten() for part in spanning_grid(low * ratios, high * ratios, zero_points))
        ideal = (target.repeat(1, len(CLIP_RATIOS)) / scales).add_(zeros)  # [32, grids * N]
        misses = torch.zeros_like(ideal)
        for index, feedback in enumerate(self._feedback[block, block]):
            wanted = torch.addmv(ideal[index], misses[:index].T, feedback[:index])
            torch.sub(ideal[index], wanted.round_().clamp_(0, TOP_CODE), out=misses[index])
        losses = (self._root[block, block].T @ misses).square_().sum(0) * scales.square()
        rows = target.shape[1]
        best = losses.view(-1, rows).argmin(0) * rows + torch.arange(rows, device=target.device)
        return (ideal[:, best] - misses[:, best]).round_(), scales[best], zeros[best]
