"""A fitted lens as a browser gets it: a graph that rewrites residuals, and the arrays that it reads.

Every lens has a `gain` and an `offset`, which turn the head's logits into its scores.
"""

import numpy as np
import onnx

from steerscope.export.builder import Builder
from steerscope.export.tensors import GROUP
from steerscope.methods.lenses.fitted import FittedLens
from steerscope.methods.lenses.jacobian import SMALL_ARRAYS, JacobianLens
from steerscope.quantise import QuantisedWeights
from steerscope.reference import JacobianReference, Reference, TunedReference, top_tokens


def translator_graph(lens: FittedLens) -> onnx.ModelProto:
    """From residuals to what the readout takes. The arrays of `lens` are inputs, so sessions share them."""
    g = Builder("translator")
    shape: list[int | str] = ["rows", *lens.down.shape[:2]]

    def array(name: str) -> str:
        return g.input(name, np.float32, getattr(lens, name).shape)

    residuals = g.input("residuals", np.float32, shape)
    if isinstance(lens, JacobianLens):
        x = g.op("Sub", residuals, array("mean"))
        direct = g.op("Mul", x, array("diagonal"))
    else:
        x = g.op("RMSNormalization", residuals, g.constant(np.ones(shape[-1:]), np.float32), epsilon=1e-12)
        direct = g.op("Add", x, array("bias"))
    # Each row and level is a batch of its own: that needs no transposes, and gives a GPU many workgroups.
    mixed = g.op("MatMul", g.op("MatMul", g.unsqueeze(x, 2), array("down")), array("up"))
    g.output("translated", g.op("Add", direct, g.reshape(mixed, 0, 0, -1)), np.float32, shape)
    return g.model()


def translator_arrays(lens: FittedLens, weights: QuantisedWeights) -> dict[str, np.ndarray]:
    """What a browser needs of `lens`, on a model with these `weights`. NAME.scale multiplies NAME."""
    shape = weights.architecture
    norm, head = f"{shape.final_norm}.weight", f"{shape.head}.weight"
    model = Reference(
        weights.config, {name: weights.array(name) for name in (norm, head)}, weights.token_count
    )
    noise = np.random.default_rng(0).standard_normal(lens.down.shape[:2], np.float32)
    if isinstance(lens, JacobianLens):
        arrays = _jacobian_arrays(lens) | {"final_norm": model.arrays[norm]}
        residuals = lens.mean + noise * lens.norms[:, None] / shape.hidden_size**0.5
        scores = JacobianReference(model, vars(lens)).scores(residuals)
    else:
        arrays, residuals = lens.halves(), noise
        gain = 1 / arrays.pop("temperature")[:, None].astype(np.float32)
        arrays |= {"gain": gain, "offset": np.zeros_like(gain)}
        scores = TunedReference(model, vars(lens)).scores(residuals)
    # The known answer leaves out the last level, which a step takes from its own logits.
    ids, best = top_tokens(scores[:-1])
    known = {"known.residuals": residuals, "known.ids": ids, "known.scores": best}
    return arrays | {name: array.astype(np.float32) for name, array in known.items()}


def _jacobian_arrays(lens: JacobianLens) -> dict[str, np.ndarray]:
    arrays = {name: getattr(lens, name) for name in SMALL_ARRAYS}
    for name, (codes, scale) in lens.packed().items():
        arrays |= {name: codes, f"{name}.scale": scale}
    # The padding's logits are hugely negative, and a positive gain keeps them so.
    padding = [(0, 0), (0, -lens.gain.shape[1] % GROUP)]
    arrays["gain"] = np.pad(arrays["gain"], padding, constant_values=127)
    arrays["offset"] = np.pad(arrays["offset"], padding)
    return arrays
