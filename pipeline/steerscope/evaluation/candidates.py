"""The vectors that a slider's sides might use, each with the strengths to try it at."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from steerscope import progress
from steerscope.api import Model
from steerscope.core import Direction
from steerscope.core.vectors import length
from steerscope.errors import SteerscopeError
from steerscope.evaluation.effort import Effort
from steerscope.evaluation.subject import Subject
from steerscope.methods.means import Method, Pooling, Recipe, pairs_digest
from steerscope.methods.training import Trainer
from steerscope.methods.transferring import residual_norms

Refit = Callable[[frozenset[int]], Direction]


@dataclass(frozen=True, eq=False)
class Candidate:
    """For one side."""

    direction: Direction
    strengths: Sequence[float] = ()
    """Signed strengths, from the weakest."""
    method: Method | None = None
    refit: Refit | None = None

    @property
    def sign(self) -> int:
        return 1 if self.strengths[0] > 0 else -1

    def without(self, unseen: frozenset[int]) -> Direction:
        """As it would be had it not been fitted to these pairs, where that can be known."""
        return self.refit(unseen) if unseen and self.refit else self.direction


def candidates(
    model: Model, subject: Subject, effort: Effort, recipes: Mapping[int, Sequence[Recipe]]
) -> list[Candidate]:
    """`recipes` holds those of each side that is to be trained, by its sign."""
    if subject.direction:
        return _given(model, subject, subject.direction, effort)
    fit = _fitter(model, subject, [subject.steered_layer(len(model.blocks))], "mean")
    means, found = fit(frozenset()), []
    trainer = Trainer(model, subject.pairs, means) if recipes else None
    for sign in (-1, 1):
        if sign not in recipes or subject.method != "trained":
            found.append(Candidate(means, _strengths(sign, effort.strengths), "means", fit))
        if trainer is None or sign not in recipes:
            continue
        for recipe in recipes[sign]:
            progress.say(f"{subject.name}: training the {'high' if sign > 0 else 'low'} side")
            direction, strength = trainer.train(sign, recipe)
            found.append(Candidate(direction, _strengths(strength, effort.trained_strengths), "trained"))
    return found


def _strengths(unit: float, multiples: Sequence[float]) -> list[float]:
    """As numbers that a person would type."""
    return list(dict.fromkeys(float(f"{unit * multiple:.2g}") for multiple in multiples))


def _given(model: Model, subject: Subject, direction: Direction, effort: Effort) -> list[Candidate]:
    direction.check(model.identity)
    norms = direction.norms
    if len(norms) < len(direction.layers):
        norms = residual_norms(model, direction.layers)
    refit = _refit_of(model, subject, direction)
    found = []
    for sign in (-1, 1):
        push = sum(length(vector) / norms[k] for k, vector in direction.side(sign).vectors.items())
        if not push:
            raise SteerscopeError("The direction is all zeros, so no strength would change anything.")
        found.append(Candidate(direction, _strengths(sign / push, effort.strengths), refit=refit))
    return found


def _refit_of(model: Model, subject: Subject, direction: Direction) -> Refit | None:
    """A difference of means of the subject's own pairs can be cross-validated like one fitted here."""
    made = direction.provenance
    if made.get("method") != "mean_difference" or "transferred_from" in made:
        return None
    if made.get("pairs_digest") != pairs_digest(subject.pairs):
        return None
    fit = _fitter(model, subject, direction.layers, made["pooling"])
    return lambda unseen: fit(unseen) * made.get("scale", 1.0)


def _fitter(model: Model, subject: Subject, layers: list[int], pooling: Pooling) -> Refit:
    activations = cache(lambda: model.pair_activations(subject.pairs, layers))

    @cache
    def fit(unseen: frozenset[int]) -> Direction:
        return activations().direction(pooling, [i for i in range(len(subject.pairs)) if i not in unseen])

    return fit
