import numpy as np
import pytest
import torch

from steerscope.quantise import PackedTensor
from steerscope.quantise.gptq import Rounder, damped
from steerscope.quantise.grid import round_plainly

either_grid = pytest.mark.parametrize("zero_points", [False, True])


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def test_the_first_code_of_a_byte_is_its_low_half():
    codes = np.tile(np.arange(16), 6).reshape(1, 96)
    packed = PackedTensor.pack(codes, np.array([[1, -2, 0.5]]), np.array([[1, 2, 3]]))
    assert packed.values[0, 0, :2].tolist() == [0x10, 0x32]
    assert packed.zero_points.tolist() == [[0x21, 0x03]]
    assert packed.dequantise()[0, [0, 32, 95]].tolist() == [-1, 4, 6]


@either_grid
def test_plain_rounding_misses_by_at_most_a_step(zero_points):
    weight = normal(40, 96)
    packed = round_plainly(weight, zero_points)
    misses = (
        np.abs(packed.dequantise() - weight.numpy()).reshape(40, 3, 32) / np.abs(packed.scales)[..., None]
    )
    assert (packed.zero_points is not None) == zero_points
    assert misses.max() <= 1.01
    assert misses.mean() == pytest.approx(0.25, abs=0.02)


@either_grid
def test_blocks_of_zeros_stay_zero(zero_points):
    weight = torch.zeros(3, 64)
    dead_inputs = Rounder(damped(torch.zeros(64, 64), 0.01))
    assert not round_plainly(weight, zero_points).dequantise().any()
    assert not dead_inputs(weight, zero_points).dequantise().any()


@either_grid
def test_compensation_halves_the_error_on_correlated_inputs(zero_points, monkeypatch):
    monkeypatch.setattr("steerscope.quantise.gptq.CPU_ROWS", 20)
    mixing = normal(96, 96, seed=1) * torch.logspace(0, -1.5, 96)[:, None] * normal(96, seed=2).exp()
    seen, unseen = (normal(2000, 96, seed=seed) @ mixing for seed in (3, 4))
    weight = normal(50, 96)

    def error(packed):
        return (unseen @ (torch.from_numpy(packed.dequantise()) - weight).T).square().mean()

    compensated = Rounder(damped(seen.T @ seen, 0.01))(weight, zero_points)
    assert error(compensated) < 0.5 * error(round_plainly(weight, zero_points))
