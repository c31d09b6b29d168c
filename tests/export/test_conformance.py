"""The shared cases in plain onnxruntime, and in the numpy reference, against the oracle on 4-bit weights."""

import numpy as np
import pytest

from steerscope.api import load
from steerscope.errors import SteerscopeError
from steerscope.export.package import export_onnx
from steerscope.export.plain_run import run_standalone, standalone_session, terms_of
from steerscope.quantise import QUICK, quantise
from steerscope.reference import Reference, softmax
from tests.conformance.cases import TOLERANCE, check_steps, intervention, make_model
from tests.support.graph_cases import each_refused_case, each_supported_case, expected_on, finish_reading


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return quantise(load(make_model(tmp_path_factory.mktemp("conformance"))), QUICK)


@pytest.fixture(scope="module")
def session(weights, tmp_path_factory):
    return standalone_session(export_onnx(weights, tmp_path_factory.mktemp("onnx"), edits=True))


def check_logits(expected, logits):
    check_steps(expected, logits.argmax(-1).tolist(), -np.sort(-np.log(softmax(logits))))


@each_supported_case
def test_plain_onnxruntime_and_the_reference_run_the_case(case, weights, session):
    expected = expected_on(weights, case)
    prompt, fed = case["ids"], expected["reply"][:-1]
    terms = terms_of(intervention(case), len(prompt), len(prompt + fed))

    readers = [(reader["layer"], reader["vector"]) for reader in case["readers"].values()]
    unsteered = np.zeros((2, weights.architecture.layers, weights.architecture.hidden_size), np.float32)
    steps = list(run_standalone(session, prompt, fed, unsteered, [[], terms], readers))
    check_logits(expected, np.array([step["logits"][1] for step in steps]))
    products = np.concatenate([step["readings"][1] for step in steps])
    for (name, reader), product in zip(case["readers"].items(), products.T, strict=True):
        np.testing.assert_allclose(
            finish_reading(reader, product), expected["readings"][name], atol=TOLERANCE
        )

    reference = Reference(weights.config, weights.arrays(), weights.token_count)
    check_logits(
        expected, reference.logits(reference.forward(prompt + fed, terms=terms)[len(prompt) - 1 :, -1])
    )


@each_refused_case
def test_any_other_case_is_refused_by_name(case):
    with pytest.raises(SteerscopeError, match=r"The exported graph .*(patching|embedding|outputs|`when`)"):
        terms_of(intervention(case), len(case["ids"]), len(case["ids"]))
