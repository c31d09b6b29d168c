"""Finds where a slider works, and tests it against controls.

What is exported here needs no torch, so that a build can look up a finished calibration at once.
`steerscope.evaluation.calibrate` does the measuring.
"""

from steerscope.endpoint import Endpoint
from steerscope.evaluation.judges import ClassifierJudge, FunctionJudge, RubricJudge
from steerscope.evaluation.results import Calibration, Estimate, Point, Side
from steerscope.evaluation.store import calibration_key, find_calibration, save_calibration
from steerscope.evaluation.subject import Subject
from steerscope.methods.pairs import read_prompts

__all__ = [
    "Calibration",
    "ClassifierJudge",
    "Endpoint",
    "Estimate",
    "FunctionJudge",
    "Point",
    "RubricJudge",
    "Side",
    "Subject",
    "calibration_key",
    "find_calibration",
    "read_prompts",
    "save_calibration",
]
