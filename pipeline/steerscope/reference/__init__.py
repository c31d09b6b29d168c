"""The forward pass, lens and steering in numpy alone: the yardstick for every faster path."""

from steerscope.reference.edits import PlacedTerm
from steerscope.reference.forward import Reference, softmax, top_tokens
from steerscope.reference.rotary import ROPE_SCALINGS, rotary_tables
from steerscope.reference.sliders import sum_sliders

__all__ = [
    "ROPE_SCALINGS",
    "PlacedTerm",
    "Reference",
    "rotary_tables",
    "softmax",
    "sum_sliders",
    "top_tokens",
]
