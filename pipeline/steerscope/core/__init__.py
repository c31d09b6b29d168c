"""Plain data, without torch: sites, edits, readers, requests, directions, captures, and their files."""

from steerscope.core.capture import Capture, CaptureSpec, Example
from steerscope.core.control_vector import write_control_vector
from steerscope.core.direction import Direction
from steerscope.core.identity import ModelIdentity
from steerscope.core.intervention import Edit, Intervention, Scope
from steerscope.core.rows import Reply, Row, Step

__all__ = [
    "Capture",
    "CaptureSpec",
    "Direction",
    "Edit",
    "Example",
    "Intervention",
    "ModelIdentity",
    "Reply",
    "Row",
    "Scope",
    "Step",
    "write_control_vector",
]
