"""Fits the Jacobian lens: the mean Jacobians, cut down in rank, and what is usual for each token's logit."""

from dataclasses import dataclass
from statistics import median_low

import numpy as np
import torch
from torch import Tensor

from steerscope import progress
from steerscope.methods.lenses.cache import fitted_once
from steerscope.methods.lenses.counterweight import with_counterweight
from steerscope.methods.lenses.head_rows import head_rows
from steerscope.methods.lenses.jacobian import JacobianLens, packaged_path
from steerscope.methods.lenses.mean_jacobian import mean_jacobians
from steerscope.methods.lenses.words import common_nouns
from steerscope.model.model import LanguageModel
from steerscope.quantise.checks import check_enough
from steerscope.quantise.corpus import Corpus, Sample, gather_corpus
from steerscope.quantise.gptq import damped, solver_device
from steerscope.quantise.passes import rough_products
from steerscope.quantise.settings import QuantisationSettings

MAX_RANK = 112
"""The default model's lens then has under 12 MB."""
WORD_DEPTHS = (0.19, 0.28, 0.38, 0.47, 0.56, 0.66, 0.75)
"""As shares of the layers. Later than these, a pushed word is only repeated."""
SWAP_DEPTHS = (0.38, 0.87)
PRIOR = 0.15
"""How much a token's log-frequency adds to its score. Without it, rare fragments win by their number."""
_RAREST = 1e-7
_POSITIONS_AT_ONCE = 512


@dataclass(frozen=True)
class Effort:
    """How long a fit takes."""

    rounds: int
    tokens: int
    """In each text."""
    positions: int
    """On which the usual logits are measured."""
    generations: int
    """Of the counterweight's training. With none, there is no counterweight."""
    rough: bool


GOOD = Effort(rounds=16, tokens=96, positions=16_384, generations=7, rough=False)
ROUGH = Effort(rounds=1, tokens=32, positions=1024, generations=0, rough=True)


def default_effort(model: LanguageModel) -> Effort:
    """A good fit would take a CPU hours."""
    return ROUGH if model.device.type == "cpu" else GOOD


def packaged_lens(model: LanguageModel) -> JacobianLens | None:
    """The good fit that comes with Steerscope, if there is one for this checkpoint."""
    path = packaged_path(model.identity)
    return JacobianLens.load(path) if path else None


def jacobian_lens_for(model: LanguageModel) -> JacobianLens:
    """The Jacobian lens for a model.

    SmolLM2-360M-Instruct's comes with Steerscope. For any other, the first call fits it, well on a GPU and
    roughly on a CPU, and later calls read it from the cache.

    Args:
        model: From `ss.load`.

    Example:
        >>> model.lens("What is the capital of France?", jacobian=ss.jacobian_lens_for(model))
    """
    effort = default_effort(model)
    return packaged_lens(model) or fitted_once(
        model, JacobianLens, lambda: fit_jacobian_lens(model, effort), effort
    )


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
    effort = effort or default_effort(model)
    samples = (corpus or gather_corpus(model, QuantisationSettings())).fit.samples
    check_enough(samples, 1, "a Jacobian lens")
    length = min(effort.tokens, median_low(len(sample.ids) for sample in samples))
    texts = [sample.ids[-length:] for sample in samples if len(sample.ids) >= length]
    with rough_products():
        jacobians = mean_jacobians(model, texts, effort.rounds)
    lens = lens_of(model, jacobians, samples, effort)
    return with_counterweight(model, lens, effort.generations) if effort.generations else lens


def lens_of(model: LanguageModel, jacobians: Tensor, samples: list[Sample], effort: Effort) -> JacobianLens:
    """From `jacobians`, [L, hidden, hidden], and the text on which the usual logits are measured."""
    residuals = _residuals(model, samples, effort.positions)
    levels, _, hidden = residuals.shape
    rank, device = max(min(MAX_RANK, hidden // 4), 2), solver_device(model.device)
    rows = head_rows(model, range(model.token_count)).to(device)
    head, nouns, layers = _Head(rows), rows[list(common_nouns(model).values()) or slice(None)], levels - 1
    first, end = (round(depth * layers) for depth in SWAP_DEPTHS)
    prior = PRIOR * _log_frequencies(model, residuals[-1])
    mean, diagonal = torch.zeros(levels, hidden), torch.ones(levels, hidden)
    down, up = torch.zeros(levels, hidden, rank), torch.zeros(levels, rank, hidden)
    gain, offset = torch.ones(levels, model.token_count), torch.zeros(levels, model.token_count)
    for k in progress.track(range(levels - 1), "Measuring the usual logits"):
        mean[k], diagonal[k] = residuals[k].mean(0), jacobians[k].diagonal()
        down[k], up[k] = head.factors(jacobians[k].to(device), rank)
        x = residuals[k] - mean[k]
        centre, spread = _usual_logits(model, x * diagonal[k] + x @ down[k] @ up[k])
        gain[k], offset[k] = 1 / spread, prior - centre / spread
    return JacobianLens(
        mean=mean.numpy(),
        diagonal=diagonal.numpy(),
        down=down.numpy(),
        up=up.numpy(),
        gain=gain.numpy(),
        offset=offset.numpy(),
        norms=residuals.norm(dim=-1).median(1).values.numpy(),
        mean_row=nouns.mean(0).cpu().numpy(),
        whitening=_whitening(nouns).cpu().numpy(),
        counterweight=np.zeros((levels, hidden)),
        word_layers=sorted({min(round(depth * layers), layers - 1) for depth in WORD_DEPTHS}),
        swap_layers=list(range(first, end)),
        rough=effort.rough,
        model=model.identity,
    )


class _Head:
    """What the head's `rows`, [tokens, hidden], make of a change to the last residual."""

    def __init__(self, rows: Tensor) -> None:
        self._mean = rows.mean(0)
        self._metric = torch.linalg.cholesky(damped(rows.T.cov(), 1e-4))
        level = torch.cholesky_solve(self._mean[:, None], self._metric)[:, 0]
        # The change that raises all logits by one, as nearly as any does.
        self._uniform = level / (level @ self._mean).clamp(min=1e-12)

    def factors(self, jacobian: Tensor, rank: int) -> tuple[Tensor, Tensor]:
        """`down` and `up`: the part of the Jacobian, off its diagonal, that moves the logits most.

        Their last pair takes off the mean logit, which means nothing but would widen every token's spread.
        """
        diagonal = jacobian.diagonal().diag()
        effect = (jacobian - diagonal) @ self._metric
        strongest = torch.linalg.eigh(effect.T @ effect).eigenvectors[:, 1 - rank :]
        down = effect @ strongest
        up = torch.linalg.solve_triangular(self._metric, strongest.T, upper=False, left=False)
        mean_logit = (diagonal + down @ up) @ self._mean
        return torch.cat([down, -mean_logit[:, None]], 1), torch.cat([up, self._uniform[None]])


def _whitening(rows: Tensor) -> Tensor:
    """The inverse square root of their damped covariance, with a mean of one on its diagonal."""
    variances, axes = torch.linalg.eigh(damped(rows.T.cov(), 0.1))
    scales = variances.rsqrt()
    return axes * (scales / scales.mean()) @ axes.T


def _residuals(model: LanguageModel, samples: list[Sample], count: int) -> Tensor:
    """[L + 1, positions, hidden], at about `count` positions from all the samples."""
    step = max(sum(len(sample.ids) - sample.start for sample in samples) // count, 1)
    found = model.stream_residuals([sample.ids for sample in samples], None, None, [s.start for s in samples])
    kept = {index: residuals[index % step :: step].copy() for index, residuals in found}
    return torch.from_numpy(np.concatenate([kept[index] for index in sorted(kept)])).transpose(0, 1)


def _usual_logits(model: LanguageModel, translated: Tensor) -> tuple[Tensor, Tensor]:
    """Each token's mean logit and its standard deviation."""
    sums = torch.zeros(2, model.token_count, device=model.device)
    with rough_products():
        for some in translated.split(_POSITIONS_AT_ONCE):
            logits = model.logits(some)
            sums += torch.stack([logits.sum(0), logits.square().sum(0)])
    centre, square = sums.cpu() / len(translated)
    spread = (square - centre.square()).clamp(min=1e-12).sqrt()
    # A token that was never trained hardly moves, and would magnify its rounding errors.
    return centre, spread.clamp(min=float(spread.median()) / 4)


def _log_frequencies(model: LanguageModel, last: Tensor) -> Tensor:
    """How often the model would say each token, as a logarithm less its mean."""
    parts = (model.logits(some).softmax(-1).sum(0).cpu() for some in last.split(_POSITIONS_AT_ONCE))
    logs = (sum(parts, torch.zeros(())) / len(last) + _RAREST).log()
    return logs - logs.mean()
