"""A checkpoint as packed 4-bit tensors, how true they are to it, and the tuned lens fitted to them.

The data is imported at once. What needs torch is imported on first use, so that a cached build stays fast.
"""

from typing import TYPE_CHECKING

from steerscope.lazy import exports
from steerscope.quantise.corpus import Corpus, gather_corpus
from steerscope.quantise.figures import Closeness, Fidelity, LensAgreement
from steerscope.quantise.packed import PackedTensor
from steerscope.quantise.passages import read_calibration_text
from steerscope.quantise.settings import QUICK, QuantisationSettings
from steerscope.quantise.weights import QuantisedWeights

if TYPE_CHECKING:
    from steerscope.quantise.checkpoint import quantise
    from steerscope.quantise.fidelity import measure_fidelity
    from steerscope.quantise.lens import fit_tuned_lens, lens_agreement, tuned_lens_for

__getattr__ = exports(
    __name__,
    {
        "checkpoint": ["quantise"],
        "fidelity": ["measure_fidelity"],
        "lens": ["fit_tuned_lens", "lens_agreement", "tuned_lens_for"],
    },
)

__all__ = [
    "QUICK",
    "Closeness",
    "Corpus",
    "Fidelity",
    "LensAgreement",
    "PackedTensor",
    "QuantisationSettings",
    "QuantisedWeights",
    "fit_tuned_lens",
    "gather_corpus",
    "lens_agreement",
    "measure_fidelity",
    "quantise",
    "read_calibration_text",
    "tuned_lens_for",
]
