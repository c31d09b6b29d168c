"""Fits the Jacobian lens: the mean Jacobians, cut down in rank, and what is usual for each token's logit."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from steerscope import progress
from steerscope.methods.lenses.cache import fitted_once
from steerscope.methods.lenses.head_rows import head_rows
from steerscope.methods.lenses.jacobian import JacobianLens
from steerscope.methods.lenses.mean_jacobian import mean_jacobians
from steerscope.model.model import LanguageModel
from steerscope.quantise.corpus import Corpus, Sample, gather_corpus
from steerscope.quantise.gptq import damped, solver_device
from steerscope.quantise.passes import rough_products
from steerscope.quantise.settings import QuantisationSettings

PACKAGED = Path(__file__).with_name("packaged")
MAX_RANK = 128


@dataclass(frozen=True)
class Effort:
    """How long a fit takes."""

    rounds: int
    tokens: int
    """In each text."""
    positions: int
    """On which the usual logits are measured."""
    rough: bool


GOOD = Effort(rounds=32, tokens=128, positions=16_384, rough=False)
ROUGH = Effort(rounds=1, tokens=32, positions=1024, rough=True)


def packaged_lens(model: LanguageModel) -> JacobianLens | None:
    """The good fit that comes with Steerscope, if there is one for this checkpoint."""
    path = PACKAGED / f"{model.identity.fingerprint[:16]}.jacobian"
    return JacobianLens.load(path) if path.is_file() else None


def jacobian_lens_for(model: LanguageModel) -> JacobianLens:
    """The Jacobian lens for a model.

    SmolLM2-360M-Instruct's comes with Steerscope. For any other, the first call fits it, well on a GPU and
    roughly on a CPU, and later calls read it from the cache.

    Args:
        model: From `ss.load`.

    Example:
        >>> model.lens("What is the capital of France?", jacobian=ss.jacobian_lens_for(model))
    """
    return packaged_lens(model) or fitted_once(model, JacobianLens, lambda: fit_jacobian_lens(model))


@torch.no_grad()
def fit_jacobian_lens(
    model: LanguageModel, effort: Effort | None = None, corpus: Corpus | None = None
) -> JacobianLens:
    """Fits the lens afresh, to whatever weights the model runs.

    Args:
        model: From `ss.load`.
        effort: `GOOD` or `ROUGH`. By default, a GPU makes the first and a CPU the second.
        corpus: Text that was gathered already.
    """
    effort = effort or (ROUGH if model.device.type == "cpu" else GOOD)
    samples = (corpus or gather_corpus(model, QuantisationSettings())).fit.samples
    length = min(effort.tokens, *(len(sample.ids) for sample in samples))
    with rough_products():
        jacobians = mean_jacobians(model, [sample.ids[-length:] for sample in samples], effort.rounds)
    return _finish(model, jacobians, _residuals(model, samples, effort.positions), effort)


def _residuals(model: LanguageModel, samples: list[Sample], count: int) -> Tensor:
    """[L + 1, positions, hidden]"""
    some = samples[:: max(sum(len(s.ids) - s.start for s in samples) // count, 1)]
    found = model.residuals([sample.ids for sample in some])
    kept = np.concatenate([h[sample.start :] for h, sample in zip(found, some, strict=True)])
    return torch.from_numpy(kept).transpose(0, 1)


def _finish(model: LanguageModel, jacobians: Tensor, residuals: Tensor, effort: Effort) -> JacobianLens:
    levels, _, hidden = residuals.shape
    rank, device = max(min(MAX_RANK, hidden // 4), 1), solver_device(model.device)
    rows = head_rows(model, range(model.token_count)).to(device)
    metric = torch.linalg.cholesky(damped(rows.T.cov(), 0.01))
    mean, diagonal = torch.zeros(levels, hidden), torch.ones(levels, hidden)
    down, up = torch.zeros(levels, hidden, rank), torch.zeros(levels, rank, hidden)
    gain, offset = torch.ones(levels, model.token_count), torch.zeros(levels, model.token_count)
    for level in progress.track(range(levels - 1), "Measuring the usual logits"):
        jacobian, mean[level] = jacobians[level], residuals[level].mean(0)
        diagonal[level] = jacobian.diagonal()
        left, values, right = torch.linalg.svd((jacobian - jacobian.diagonal().diag()) @ metric)
        down[level] = left[:, :rank] * values[:rank]
        up[level] = torch.linalg.solve_triangular(metric, right[:rank], upper=False, left=False)
        x = residuals[level] - mean[level]
        with rough_products():
            spread, centre = torch.std_mean(
                model.logits(x * diagonal[level] + x @ down[level] @ up[level]), 0
            )
        gain[level], offset[level] = 1 / spread.clamp(min=1e-6), -centre / spread.clamp(min=1e-6)
    arrays = (mean, diagonal, down, up, gain, offset, residuals.norm(dim=-1).median(1).values, rows.mean(0))
    m, d, dn, u, g, o, n, r = (array.cpu().numpy() for array in arrays)
    return JacobianLens(m, d, dn, u, g, o, n, r, effort.rough, model.identity)
