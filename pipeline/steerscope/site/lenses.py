"""The lenses that a site can offer. The export, the manifest, the engine and the page take them by name."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from steerscope.core import ModelIdentity
from steerscope.methods.lenses.fitted import FittedLens
from steerscope.methods.lenses.jacobian import JacobianLens, packaged_path
from steerscope.methods.lenses.tuned import TunedLens

if TYPE_CHECKING:
    from steerscope.model.model import LanguageModel
    from steerscope.quantise import Corpus

RAW, RAW_TITLE = "raw", "Raw lens"
"""The logit lens, which every site has and which needs no fit."""
JACOBIAN = "jacobian"
"""The page's default, where the site has it. Words get their directions from it."""


@dataclass(frozen=True)
class FittedLensKind:
    """How a lens is fitted to the shipped weights, and what visitors are told of it."""

    title: str
    caveat: str
    """A sentence for the page and the evidence page, on what this lens's guesses do not show."""
    fit: "Callable[[LanguageModel, Corpus], FittedLens]"
    load: Callable[[Path], FittedLens]
    packaged: Callable[[ModelIdentity], Path | None] = lambda _: None
    """The file of a fit that comes with Steerscope, which is then used in place of a new one."""


def _fit_jacobian(model: "LanguageModel", corpus: "Corpus") -> JacobianLens:
    from steerscope.methods.lenses.jacobian_fitting import fit_jacobian_lens

    return fit_jacobian_lens(model, corpus=corpus if corpus.fit.samples else None)  # a draft has none


def _fit_tuned(model: "LanguageModel", corpus: "Corpus") -> TunedLens:
    from steerscope.methods.lenses.tuned_fitting import fit_tuned_lens

    return fit_tuned_lens(model, corpus)


FITTED_LENSES = {
    JACOBIAN: FittedLensKind(
        "Jacobian lens",
        "The Jacobian lens shows the words that a layer makes the model more likely to say, now or later. "
        "Its scores are not probabilities, and its words are not hidden thoughts.",
        _fit_jacobian,
        JacobianLens.load,
        packaged_path,
    ),
    "tuned": FittedLensKind(
        "Tuned lens",
        "The tuned lens reads each layer through a translator that was fitted to predict the final choice, "
        "so it shows what can be worked out from a layer, not what the model has decided there.",
        _fit_tuned,
        TunedLens.load,
    ),
}
