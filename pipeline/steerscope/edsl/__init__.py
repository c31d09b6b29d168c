"""Surveys in EDSL, answered by a Steerscope server: steered, captured and probed."""

from importlib.util import find_spec

if not (find_spec("edsl") and find_spec("aiohttp")):
    raise ModuleNotFoundError('steerscope.edsl needs EDSL: pip install "steerscope[edsl]"', name="edsl")

from steerscope.edsl.answers import Answer, answers
from steerscope.edsl.jobs import run
from steerscope.edsl.probing import captures, fit_probe, labelled
from steerscope.edsl.served_model import ServedModel, connect
from steerscope.edsl.statuses import Status

__all__ = [
    "Answer",
    "ServedModel",
    "Status",
    "answers",
    "captures",
    "connect",
    "fit_probe",
    "labelled",
    "run",
]
