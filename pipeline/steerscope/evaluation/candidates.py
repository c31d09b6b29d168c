"""The directions that a slider might use, and the random ones that it must beat."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import get_args

import numpy as np

from steerscope.evaluation.subject import Subject
from steerscope.model import Model, Pooling, pairs_digest
from steerscope.model.transferring import residual_norms
from steerscope.steering import Direction
from steerscope.steering.vectors import length, with_length

# Earlier layers hardly steer. Later ones score well by pushing single words, but loop sooner.
DEPTHS = (0.42, 0.62)


@dataclass(frozen=True, eq=False)
class Candidate:
    direction: Direction
    pooling: Pooling | None = None
    unit: float = 1.0
    """The strength at which it pushes as far as the residual is long."""
    refit: Callable[[Pooling, frozenset[int]], Direction] | None = None

    def without(self, unseen: frozenset[int]) -> Direction:
        """As it would be had it not been fitted to these pairs."""
        if not (unseen and self.refit and self.pooling):
            return self.direction
        return self.refit(self.pooling, unseen).at(*self.direction.layers)

    def strength(self, fraction: float) -> float:
        """For a push of this fraction of the residual's length, as a number that a person would type."""
        return fraction if self.unit == 1 else float(f"{fraction * self.unit:.2g}")

    def random(self, seed: int) -> "Candidate":
        """Just as long at each layer. It points one way at all of them, so that its pushes add up."""
        way = np.random.default_rng(seed).standard_normal(self.direction.hidden_size, np.float32)
        return Candidate(
            Direction({k: with_length(way, length(v)) for k, v in self.direction.vectors.items()})
        )


def candidates(model: Model, subject: Subject, layer_count: int) -> list[Candidate]:
    if subject.direction:
        return [_given(model, subject, subject.direction)]
    poolings: tuple[Pooling, ...] = get_args(Pooling)
    if subject.layer is None:
        depths = np.linspace(*DEPTHS, layer_count) * (len(model.blocks) - 1)
        layers = sorted({round(depth) for depth in depths})
    else:
        layers, poolings = [subject.layer], ("mean",)
    refit = _fitter(model, subject, layers)
    return [
        Candidate(refit(pooling, frozenset()).at(layer), pooling, refit=refit)
        for pooling in poolings
        for layer in layers
    ]


def _given(model: Model, subject: Subject, direction: Direction) -> Candidate:
    direction.check(model.identity)
    norms = direction.norms
    if len(norms) < len(direction.layers):
        norms = residual_norms(model, direction.layers)
    push = sum(length(vector) / norms[k] for k, vector in direction.vectors.items())
    unit = float(f"{1 / push:.4g}")
    made = direction.provenance
    if made.get("pairs_digest") != pairs_digest(subject.pairs) or "transferred_from" in made:
        return Candidate(direction, unit=unit)
    # It has seen the pairs that judge it, so it is cross-validated like one fitted here.
    fit, scale = _fitter(model, subject, direction.layers), made.get("scale", 1.0)
    return Candidate(direction, made["pooling"], unit, lambda pooling, unseen: fit(pooling, unseen) * scale)


def _fitter(
    model: Model, subject: Subject, layers: list[int]
) -> Callable[[Pooling, frozenset[int]], Direction]:
    activations = model.pair_activations(subject.pairs, layers)

    @cache
    def fit(pooling: Pooling, unseen: frozenset[int]) -> Direction:
        return activations.direction(pooling, [i for i in range(len(subject.pairs)) if i not in unseen])

    return fit
