"""Finds where a slider works, and tests it against controls.

What is exported here needs no torch, so that a build can look up a finished calibration at once.
`steerscope.evaluation.calibrate` does the measuring.
"""

from steerscope.endpoint import Endpoint
from steerscope.evaluation.judges import ClassifierJudge, FunctionJudge, RubricJudge
from steerscope.evaluation.results import Calibration, CurvePoint, Estimate, Side
from steerscope.evaluation.store import calibration_key, find_calibration, save_calibration
from steerscope.evaluation.subject import Subject
from steerscope.methods.pairs import read_prompts

__all__ = [
    "Calibration",
    "ClassifierJudge",
    "CurvePoint",
    "Endpoint",
    "Estimate",
    "FunctionJudge",
    "RubricJudge",
    "Side",
    "Subject",
    "calibration_key",
    "find_calibration",
    "read_prompts",
    "save_calibration",
]
