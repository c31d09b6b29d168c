"""Pairs, directions, interventions, captures and probes: plain data, without torch."""

from steerscope.steering.capture import Capture, CaptureSpec, Example
from steerscope.steering.control_vector import write_control_vector
from steerscope.steering.direction import Direction
from steerscope.steering.identity import ModelIdentity
from steerscope.steering.intervention import Edit, Intervention, Scope
from steerscope.steering.pair_writing import write_pairs
from steerscope.steering.pairs import Pair, builtin_names, check_pairs, read_pairs
from steerscope.steering.probe import Probe
from steerscope.steering.prompts import read_prompts
from steerscope.steering.sae import SparseAutoencoder
from steerscope.steering.sources import read_direction
from steerscope.steering.tuned_lens import TunedLens

__all__ = [
    "Capture",
    "CaptureSpec",
    "Direction",
    "Edit",
    "Example",
    "Intervention",
    "ModelIdentity",
    "Pair",
    "Probe",
    "Scope",
    "SparseAutoencoder",
    "TunedLens",
    "builtin_names",
    "check_pairs",
    "read_direction",
    "read_pairs",
    "read_prompts",
    "write_control_vector",
    "write_pairs",
]
