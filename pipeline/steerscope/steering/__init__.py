"""Pairs, directions, interventions, captures and probes: plain data, without torch."""

from steerscope.steering.capture import Capture, CaptureSpec, Example
from steerscope.steering.direction import Direction
from steerscope.steering.identity import ModelIdentity
from steerscope.steering.intervention import Edit, Intervention, Scope
from steerscope.steering.pairs import Pair, builtin_names, check_pairs, read_pairs

__all__ = [
    "Capture",
    "CaptureSpec",
    "Direction",
    "Edit",
    "Example",
    "Intervention",
    "ModelIdentity",
    "Pair",
    "Scope",
    "builtin_names",
    "check_pairs",
    "read_pairs",
]
