"""Plain data, without torch: sites, edits, readers, requests, directions, captures, and their files."""

from steerscope.core.capture import Capture, CaptureSpec, Example
from steerscope.core.control_vector import write_control_vector
from steerscope.core.direction import Direction
from steerscope.core.edits import Edit, Gate, Positions, Scope, Term
from steerscope.core.forward import Forward, Output
from steerscope.core.identity import ModelIdentity
from steerscope.core.intervention import Intervention
from steerscope.core.readers import Reader, as_readers
from steerscope.core.rows import Reply, Row, Step
from steerscope.core.sites import EMBEDDING, Point, Site
from steerscope.core.word import Word

__all__ = [
    "EMBEDDING",
    "Capture",
    "CaptureSpec",
    "Direction",
    "Edit",
    "Example",
    "Forward",
    "Gate",
    "Intervention",
    "ModelIdentity",
    "Output",
    "Point",
    "Positions",
    "Reader",
    "Reply",
    "Row",
    "Scope",
    "Site",
    "Step",
    "Term",
    "Word",
    "as_readers",
    "write_control_vector",
]
