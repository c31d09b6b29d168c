"""A checkpoint as packed 4-bit tensors, how true they are to it, and the tuned lens fitted to them.

The data is imported at once. What needs torch is imported on first use, so that a cached build stays fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from steerscope.quantise.packed import PackedTensor
from steerscope.quantise.settings import QUICK, QuantisationSettings, read_calibration_text
from steerscope.quantise.weights import QuantisedWeights

if TYPE_CHECKING:
    from steerscope.quantise.checkpoint import quantise

_NEEDS_TORCH = {"quantise": "checkpoint"}

__all__ = [
    "QUICK",
    "PackedTensor",
    "QuantisationSettings",
    "QuantisedWeights",
    "quantise",
    "read_calibration_text",
]


def __getattr__(name: str) -> Any:
    if name not in _NEEDS_TORCH:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_NEEDS_TORCH[name]}"), name)
