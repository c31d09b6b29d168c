"""A checkpoint as packed 4-bit tensors, and how true they are to it.

The data is imported at once. What needs torch is imported on first use, so that a cached build stays fast.
"""

from typing import TYPE_CHECKING

from steerscope.lazy import exports
from steerscope.quantise.corpus import Corpus, gather_corpus
from steerscope.quantise.figures import Closeness, Fidelity
from steerscope.quantise.packed import PackedTensor
from steerscope.quantise.passages import read_calibration_text
from steerscope.quantise.settings import QUICK, QuantisationSettings
from steerscope.quantise.weights import QuantisedWeights

if TYPE_CHECKING:
    from steerscope.quantise.checkpoint import quantise
    from steerscope.quantise.fidelity import measure_fidelity

__getattr__ = exports(
    __name__,
    {
        "checkpoint": ["quantise"],
        "fidelity": ["measure_fidelity"],
    },
)

__all__ = [
    "QUICK",
    "Closeness",
    "Corpus",
    "Fidelity",
    "PackedTensor",
    "QuantisationSettings",
    "QuantisedWeights",
    "gather_corpus",
    "measure_fidelity",
    "quantise",
    "read_calibration_text",
]
