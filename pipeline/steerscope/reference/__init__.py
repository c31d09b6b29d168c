"""The forward pass, lenses and steering in numpy alone: the yardstick for every faster path."""

from steerscope.reference.edits import PlacedTerm
from steerscope.reference.forward import Reference, softmax, top_tokens
from steerscope.reference.lenses import JacobianReference, TunedReference
from steerscope.reference.rotary import ROPE_SCALINGS, rotary_tables
from steerscope.reference.sliders import sum_sliders

__all__ = [
    "ROPE_SCALINGS",
    "JacobianReference",
    "PlacedTerm",
    "Reference",
    "TunedReference",
    "rotary_tables",
    "softmax",
    "sum_sliders",
    "top_tokens",
]
