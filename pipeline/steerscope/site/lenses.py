"""The lenses that a site can offer. The export, the manifest, the engine and the page take them by name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from steerscope.methods.lenses.tuned import TunedLens

if TYPE_CHECKING:
    from steerscope.model.model import LanguageModel
    from steerscope.quantise import Corpus

RAW, RAW_TITLE = "raw", "Raw lens"
"""The logit lens, which every site has and which needs no fit."""


@dataclass(frozen=True)
class FittedLensKind:
    """How a lens is fitted to the shipped weights, and what visitors are told of it."""

    title: str
    caveat: str
    """A sentence for the page and the evidence page, on what this lens's guesses do not show."""
    fit: "Callable[[LanguageModel, Corpus], TunedLens]"
    """Gives the low-rank affine map that `export.graphs.translator` writes."""


def _fit_tuned(model: "LanguageModel", corpus: "Corpus") -> TunedLens:
    from steerscope.methods.lenses.tuned_fitting import fit_tuned_lens

    return fit_tuned_lens(model, corpus)


FITTED_LENSES = {
    "tuned": FittedLensKind(
        "Tuned lens",
        "The tuned lens reads each layer through a translator that was fitted to predict the final choice, "
        "so it shows what can be worked out from a layer, not what the model has decided there.",
        _fit_tuned,
    ),
}
