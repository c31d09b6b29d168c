"""The fitted lenses, and the words that the Jacobian lens gives, written out one level at a time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from steerscope.reference.edits import PlacedTerm
from steerscope.reference.forward import Reference, top_tokens

SWAP_LEAN = 0.03
"""How far a swap's mirror stands from the mean residual towards the other word, in residual lengths."""
PIECES_WEIGHT = 0.6
"""Of a split word's own tokens, beside 1 for its neighbours."""


@dataclass(frozen=True)
class TunedReference:
    """`model` read through a tuned lens, whose `arrays` are named as `TunedLens`'s attributes."""

    model: Reference
    arrays: Mapping[str, np.ndarray]

    def scores(self, residuals: np.ndarray) -> np.ndarray:
        """From `residuals`, [..., L + 1, hidden], to [..., L + 1, token_count]."""
        down, up, bias, temperature = (self.arrays[name] for name in ("down", "up", "bias", "temperature"))
        x = residuals / np.sqrt(np.mean(residuals**2, axis=-1, keepdims=True) + 1e-12)
        levels = [x[..., k, :] + x[..., k, :] @ down[k] @ up[k] + bias[k] for k in range(len(bias))]
        return self.model.logits(np.stack(levels, axis=-2)) / temperature[:, None]


@dataclass(frozen=True)
class JacobianReference:
    """`model` read through a Jacobian lens, whose `arrays` are named as `JacobianLens`'s attributes.

    A word is given as its token ids.

    Example:
        >>> lens = JacobianReference(reference, vars(ss.jacobian_lens_for(model)))
        >>> terms = lens.swap(france, japan, layers=range(12, 28), length=len(ids))
        >>> scores = lens.scores(reference.forward(ids, terms=terms))
    """

    model: Reference
    arrays: Mapping[str, np.ndarray]

    def scores(self, residuals: np.ndarray) -> np.ndarray:
        """From `residuals`, [..., L + 1, hidden], to [..., L + 1, token_count]."""
        mean = self.arrays["mean"]
        levels = [(residuals[..., k, :] - mean[k]) @ self._jacobian(k).T for k in range(len(mean))]
        return self.model.logits(np.stack(levels, axis=-2)) * self.arrays["gain"] + self.arrays["offset"]

    def axis(self, word: Sequence[int], layer: int) -> np.ndarray:
        """Along which `word` is removed and swapped in the output of block `layer`, at length one."""
        return _unit(self._jacobian(layer + 1).T @ self._row(word))

    def neighbours(self, ids: Sequence[int], layer: int) -> np.ndarray:
        """The rows of the top tokens after `ids` at block `layer`, each times its lead over the last."""
        tokens, scores = top_tokens(self.scores(self.model.forward(ids)[-1])[layer + 1])
        return (scores - scores[-1]) @ np.stack([self._row([token]) for token in tokens])

    def slider(
        self, word: Sequence[int], layers: Sequence[int], neighbours: np.ndarray | None = None
    ) -> dict[int, np.ndarray]:
        """What the slider of `word` adds at strength 1, at each of its `layers`.

        A word with more tokens than parts needs `neighbours`: those of "The" and the word.
        """
        row = self._row(word)
        if neighbours is not None:
            row = _unit(neighbours) + PIECES_WEIGHT * _unit(row)
        whitened = self.arrays["whitening"] @ row
        lengths, counterweights = self.arrays["norms"] / len(layers), self.arrays["counterweight"]
        return {
            k: _unit(self._jacobian(k + 1).T @ whitened) * lengths[k + 1] + counterweights[k + 1]
            for k in layers
        }

    def removal(self, word: Sequence[int], layers: Iterable[int], length: int) -> list[PlacedTerm]:
        """Takes the excess of `word` over the mean residual away, at `layers`, over `length` tokens."""
        return [self._cap(k, self.axis(word, k), -1, 0.0, length) for k in layers]

    def swap(
        self, word: Sequence[int], other: Sequence[int], layers: Iterable[int], length: int
    ) -> list[PlacedTerm]:
        """Reflects what leans towards `word` to lean towards `other`, at `layers`, over `length` tokens."""
        normals = {k: _unit(self.axis(word, k) - self.axis(other, k)) for k in layers}
        return [self._cap(k, normal, -2, SWAP_LEAN, length) for k, normal in normals.items()]

    def _cap(self, layer: int, axis: np.ndarray, factor: float, lean: float, length: int) -> PlacedTerm:
        """h += factor * max(0, (h - mean) · axis + lean * norm) * axis, at every position but the first."""
        offset = float(lean * self.arrays["norms"][layer + 1] - self.arrays["mean"][layer + 1] @ axis)
        return PlacedTerm(layer, axis, factor * axis, np.arange(length).clip(max=1), offset, low=0.0)

    def _row(self, word: Sequence[int]) -> np.ndarray:
        shape, weights = self.model.architecture, self.model.arrays
        rows = weights[f"{shape.head}.weight"][list(word)] * weights[f"{shape.final_norm}.weight"]
        return rows.mean(axis=0) - self.arrays["mean_row"]

    def _jacobian(self, level: int) -> np.ndarray:
        """[hidden, hidden]: the last residual's derivative by this level's."""
        diagonal, down, up = (self.arrays[name][level] for name in ("diagonal", "down", "up"))
        return np.diag(diagonal) + (down @ up).T


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)
