import subprocess
import sys

import numpy as np
import onnx
import pytest

from steerscope.api import load
from steerscope.errors import SteerscopeError
from steerscope.export.known_answer import check_graph, known_answer
from steerscope.export.package import export_onnx
from steerscope.export.plain_run import run_standalone, standalone_session
from steerscope.export.tensors import arrange
from steerscope.quantise import QUICK, quantise
from steerscope.reference import PlacedTerm, Reference, softmax

PROMPT, NEXT = list(range(50, 59)), [70, 71]
OUTPUTS = ("lens_ids", "lens_probs", "logits")


@pytest.fixture(scope="module", params=["tiny_llama", "tiny_qwen2"])
def weights(request):
    return quantise(load(request.getfixturevalue(request.param)), QUICK)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("float16", 1e-2)])
def test_plain_onnxruntime_steers_and_reads_the_lens_as_the_reference(
    weights, tmp_path, precision, tolerance
):
    path = export_onnx(weights, tmp_path, precision)
    onnx.checker.check_model(path, full_check=True)
    reference = Reference(weights.config, weights.arrays(), weights.token_count)
    steering = np.zeros((2, 3, 128), np.float32)
    steering[1] = np.random.default_rng(0).standard_normal((3, 128))

    steps = list(run_standalone(standalone_session(path), PROMPT, NEXT, steering))
    for row in range(2):
        residuals = reference.forward(PROMPT + NEXT, steering[row], steer_from=len(PROMPT) - 1)[-3:]
        every, (_, best) = reference.probabilities(residuals), reference.lens(residuals)
        ids, probs, logits = (np.array([step[name][row] for step in steps]) for name in OUTPUTS)
        np.testing.assert_allclose(probs, best, atol=tolerance)
        np.testing.assert_allclose(np.take_along_axis(every, ids, -1), best, atol=tolerance)
        np.testing.assert_allclose(softmax(logits), every[:, -1], atol=tolerance)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("float16", 1e-2)])
def test_with_edits_each_row_takes_its_own_in_order_and_is_read_at_every_token(
    weights, tmp_path, precision, tolerance
):
    path = export_onnx(weights, tmp_path, precision, edits=True)
    onnx.checker.check_model(path, full_check=True)
    reference = Reference(weights.config, weights.arrays(), weights.token_count)
    random = np.random.default_rng(0)
    a, b = random.standard_normal((2, 128)).astype(np.float32) / 128**0.5
    varying = random.standard_normal(len(PROMPT + NEXT))
    own = [
        PlacedTerm(1, a, b, varying, 0.1, -0.2, 0.3),
        PlacedTerm(0, b, a, varying),
        PlacedTerm(1, b, a, varying, low=0),
    ]
    steering = random.standard_normal((3, 3, 128)).astype(np.float32) / 10
    session = standalone_session(path)
    for terms in ([[], own, own[::-1]], [[], [], []]):
        steps = run_standalone(session, PROMPT, NEXT, steering, terms, [(2, a), (1, b)])
        readings = np.concatenate([step["readings"] for step in steps], axis=1)
        for row in range(3):
            h = reference.forward(PROMPT + NEXT, steering[row], len(PROMPT) - 1, terms[row])
            np.testing.assert_allclose(readings[row].T, [h[:, 3] @ a, h[:, 2] @ b], atol=tolerance)
    [unread] = run_standalone(session, PROMPT, [], steering)
    assert unread["readings"].shape == (3, len(PROMPT), 0)


def test_a_build_refuses_a_graph_that_differs_from_the_reference(weights):
    tensors, answer = arrange(weights, 128), known_answer(weights, PROMPT)
    check_graph(tensors, answer)
    tensors.small["1.mlp_norm"] = tensors.small["0.mlp_norm"]
    with pytest.raises(SteerscopeError, match="does not compute what the checkpoint does"):
        check_graph(tensors, answer)


def test_the_command_writes_one_file_with_the_fixed_names(tiny_llama, tmp_path):
    command = [sys.executable, "-m", "steerscope", "export", tiny_llama, "--out", tmp_path / "out", "--quick"]
    subprocess.run(command, check=True)
    [path] = (tmp_path / "out").iterdir()
    session = standalone_session(path)
    assert path.name == "model.onnx"
    assert {"steering_vec", "steering_scale"} < {value.name for value in session.get_inputs()}
    assert {"lens_ids", "lens_probs"} < {value.name for value in session.get_outputs()}
