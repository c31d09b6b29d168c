"""Which conformance cases the ONNX graphs run, in plain onnxruntime and in the browser alike."""

import numpy as np
import pytest

from steerscope.export.plain_run import SUPPORTED
from tests.conformance import oracle
from tests.conformance.cases import load_cases


def is_supported(case):
    return set(case["needs"]) <= SUPPORTED and all(e["kind"] == "add" for e in case["edits"] if "when" in e)


def _each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["name"])


each_supported_case = _each([case for case in load_cases() if is_supported(case)])
each_refused_case = _each([case for case in load_cases() if not is_supported(case)])


def expected_on(weights, case):
    """What the oracle makes of a case on 4-bit weights."""
    return oracle.expected(case, weights.arrays(), weights.config | weights.config["rope_parameters"])


def finish_reading(reader, product):
    """The graphs give the product with a reader's vector, and leave its bias and function to the caller."""
    value = np.asarray(product) + reader["bias"]
    return {None: value, "sigmoid": 1 / (1 + np.exp(-value)), "relu": np.maximum(value, 0)}[
        reader["function"]
    ]
