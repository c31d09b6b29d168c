"""A short run by the numpy reference. The build holds the graph to it, and each browser its GPU."""

from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np

from steerscope.errors import SteerscopeError
from steerscope.export import graphs
from steerscope.export.plain_run import run_standalone, standalone_session
from steerscope.export.schema import KnownAnswer
from steerscope.export.tensors import Tensors
from steerscope.methods.means import default_layer
from steerscope.quantise import QuantisedWeights
from steerscope.reference import Reference

# Attention works in tiles of 64 positions, and the second step is the first to need another.
PROMPT_TOKENS, STEPS = 64, 2
STRENGTH = 0.3
TOLERANCE = 1e-3


def known_answer(weights: QuantisedWeights, sample_ids: Sequence[int]) -> KnownAnswer:
    """Runs the reference with `weights` on `sample_ids`, repeated to the length that the check needs."""
    reference = Reference(weights.config, weights.arrays(), weights.token_count)
    ids = list(islice(cycle(sample_ids), PROMPT_TOKENS + STEPS - 1))
    layers, hidden = weights.architecture.layers, weights.architecture.hidden_size
    layer = default_layer(layers)

    usual_length = np.median(np.linalg.norm(reference.forward(ids[:8])[1:, layer + 1], axis=-1))
    signs = np.random.default_rng(0).choice([-1, 1], hidden)
    steering = np.zeros((layers, hidden), np.float32)
    vector = _short(signs * STRENGTH * usual_length / hidden**0.5)
    steering[layer] = vector

    residuals = reference.forward(ids, steering, steer_from=PROMPT_TOKENS - 1)
    lens_ids, lens_probs = reference.lens(residuals[-STEPS:])
    return KnownAnswer(
        prompt_ids=ids[:PROMPT_TOKENS],
        forced_ids=ids[PROMPT_TOKENS:],
        steering_vector=vector,
        lens_ids=lens_ids.reshape(STEPS, -1).tolist(),
        lens_probs=[_short(step.ravel()) for step in lens_probs],
    )


def check_graph(tensors: Tensors, answer: KnownAnswer) -> None:
    """Refuses `tensors` if their graph, in plain onnxruntime, does not give the reference's `answer`."""
    session = standalone_session(graphs.standalone(tensors, "float32").SerializeToString())
    steering = np.zeros((1, tensors.shape.layers, tensors.shape.hidden_size), np.float32)
    steering[0, default_layer(tensors.shape.layers)] = answer.steering_vector
    steps = run_standalone(session, answer.prompt_ids, answer.forced_ids, steering)
    for step, expected in zip(steps, answer.lens_probs, strict=True):
        error = np.abs(step["lens_probs"].ravel() - expected).sum() / sum(expected)
        if not error < TOLERANCE:
            raise SteerscopeError(
                f"The exported graph does not compute what the checkpoint does: its lens is off by "
                f"{error:.2%}. Nothing was published. The model has a feature that the exporter lacks."
            )


def _short(values: np.ndarray) -> list[float]:
    """Four digits keep the manifest small."""
    return [float(f"{value:.4g}") for value in values]
