"""Fits the tuned lens (Belrose et al., 2023) in closed form.

Each level's translator is a ridge regression onto the last residual, cut down to the few directions that move
the logits most. That takes one pass over the text, where training on the KL divergence would take hundreds.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from steerscope import progress
from steerscope.methods.lenses.cache import fitted_once
from steerscope.methods.lenses.head_rows import head_rows
from steerscope.methods.lenses.tuned import TunedLens
from steerscope.quantise.checks import check_enough
from steerscope.quantise.corpus import Corpus, Sample, gather_corpus
from steerscope.quantise.gptq import damped, solver_device
from steerscope.quantise.settings import QuantisationSettings

if TYPE_CHECKING:
    from steerscope.model.model import LanguageModel

MAX_BYTES = 20_000_000
MAX_RANK = 128
RIDGE = 0.05
STRETCH = 1.5
"""Least squares hedges towards the mean residual, which reads as "the", so its guesses are stretched."""
SAMPLES_AT_ONCE = 12
TEMPERATURE_TOKENS = 128


def tuned_lens_for(model: "LanguageModel") -> TunedLens:
    """The tuned lens for a model's weights as they are now.

    The first call fits it, which takes a minute or two on a CPU. Later ones read it from the cache.

    Args:
        model: From `ss.load`.

    Example:
        >>> model.lens("What is the capital of France?", tuned=ss.tuned_lens_for(model))
    """
    return fitted_once(
        model, TunedLens, lambda: fit_tuned_lens(model, gather_corpus(model, QuantisationSettings()))
    )


@torch.no_grad()
def fit_tuned_lens(model: "LanguageModel", corpus: Corpus) -> TunedLens:
    """Fitted to whatever weights the model runs, so apply the shipped ones first."""
    samples = corpus.fit.samples
    check_enough(samples, 2, "a tuned lens")
    # A translator is too sure of the text that it was fitted on, so temperatures get text of their own.
    for_temperatures = samples[::16]
    for_translators = [sample for index, sample in enumerate(samples) if index % 16]
    down, up, bias = _fit_translators(model, for_translators)
    untempered = TunedLens(down, up, bias, np.ones(len(bias)))
    residuals = _some_residuals(model, for_temperatures, TEMPERATURE_TOKENS)
    temperatures = _fit_temperatures(model, untempered.translate(residuals), residuals[:, -1])
    return TunedLens(down, up, bias, temperatures, model.identity)


def lens_rank(levels: int, hidden_size: int) -> int:
    affordable = (MAX_BYTES // (2 * levels) - hidden_size - 1) // (2 * hidden_size)
    # Only a model far too large for a site can afford less than 8.
    return max(min(MAX_RANK, hidden_size // 4, affordable) // 8 * 8, 8)


def _fit_translators(
    model: "LanguageModel", samples: Sequence[Sample]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    layers, hidden = model.identity.layers, model.identity.hidden_size
    device = solver_device(model.device)
    sums = torch.zeros(layers + 1, hidden, device=device)
    own, with_last = torch.zeros(2, layers, hidden, hidden, device=device)
    count = 0
    for residuals in _residuals(model, samples):
        x = torch.nn.functional.rms_norm(torch.from_numpy(residuals).to(device), [hidden], eps=1e-12)
        count += len(x)
        sums += x.sum(0)
        for level in range(layers):
            own[level].addmm_(x[:, level].T, x[:, level])
            with_last[level].addmm_(x[:, level].T, x[:, -1])

    rank, means, metric = lens_rank(layers + 1, hidden), sums / count, _logit_metric(model, samples)
    down, up = torch.zeros(layers + 1, hidden, rank), torch.zeros(layers + 1, rank, hidden)
    bias = torch.zeros(layers + 1, hidden)
    for level in progress.track(range(layers), "Fitting the tuned lens"):
        covariance = own[level] / count - means[level].outer(means[level])
        cross = with_last[level] / count - means[level].outer(means[-1])
        fitted = _translator(covariance, cross, means[level], means[-1], metric, rank)
        down[level], up[level], bias[level] = (part.cpu() for part in fitted)
    return down.numpy(), up.numpy(), bias.numpy()


def _translator(
    covariance: Tensor, cross: Tensor, mean: Tensor, last_mean: Tensor, metric: Tensor, rank: int
) -> tuple[Tensor, Tensor, Tensor]:
    factor = torch.linalg.cholesky(damped(covariance, RIDGE))
    # The final norm ignores length, so the target may be scaled until the identity passes on the share of x
    # that reaches the last residual. No rank is then spent on cancelling the rest.
    share = torch.cholesky_solve(cross, factor).diagonal().mean().clamp(min=0.05)
    full = torch.cholesky_solve(cross / share - covariance, factor)
    effect = factor.T @ full @ metric
    strongest = torch.linalg.eigh(effect.T @ effect).eigenvectors[:, -rank:]
    down = full @ metric @ strongest
    up = torch.linalg.solve_triangular(metric, strongest.T, upper=False, left=False)
    # Both factors get like sizes, to suit float16.
    balance = (up.norm(dim=1) / down.norm(dim=0).clamp(min=1e-12)).sqrt()
    down, up = down * balance, up / balance[:, None]
    return down, up, last_mean / (share * STRETCH) - mean - mean @ down @ up


def _logit_metric(model: "LanguageModel", samples: Sequence[Sample]) -> Tensor:
    """Lower-triangular M, such that |error @ M| says how far an error moves the logits of likely tokens."""
    tokens = [token for sample in samples for token in sample.ids[sample.start :]]
    spread = head_rows(model, tokens).to(solver_device(model.device)).T.cov()
    return torch.linalg.cholesky(damped(spread, 0.01))


def _fit_temperatures(model: "LanguageModel", translated: np.ndarray, last: np.ndarray) -> np.ndarray:
    """For each level, the temperature at which it is nearest the last level, by KL divergence."""
    from scipy.optimize import minimize_scalar  # slow to import

    truth = model.logits(last).softmax(-1)

    def best(logits: Tensor) -> float:
        expected = float((truth * logits).sum(-1).mean())

        def loss(sharpness: float) -> float:
            return float((logits * sharpness).logsumexp(-1).mean()) - sharpness * expected

        return 1 / minimize_scalar(loss, bounds=(0.02, 4), options={"xatol": 0.02}).x

    levels = progress.track(range(translated.shape[1] - 1), "Fitting temperatures")
    return np.array([*(best(model.logits(translated[:, level])) for level in levels), 1])


def _residuals(model: "LanguageModel", samples: Sequence[Sample]) -> Iterator[np.ndarray]:
    """[positions, L + 1, hidden] for the positions that count, a few samples at a time."""
    for start in progress.track(range(0, len(samples), SAMPLES_AT_ONCE), "Reading residuals"):
        some = samples[start : start + SAMPLES_AT_ONCE]
        residuals = model.residuals([sample.ids for sample in some])
        yield np.concatenate([h[sample.start :] for h, sample in zip(residuals, some, strict=True)])


def _some_residuals(model: "LanguageModel", samples: Sequence[Sample], count: int) -> np.ndarray:
    step = -(-sum(len(sample.ids) - sample.start for sample in samples) // count)
    return np.concatenate([residuals[::step].copy() for residuals in _residuals(model, samples)])[:count]
