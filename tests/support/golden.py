"""The reference's golden files. `python -m tests.support.golden` rewrites them."""

import json
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from steerscope.reference import Reference, sum_sliders
from tests.support.tiny import KINDS, TOKEN_COUNT, make_tiny

FOLDER = Path(__file__).parents[2] / "fixtures" / "reference"


def lens_case(kind):
    """The last position's lens, flat [levels, 10], for a tiny model steered at every layer."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = make_tiny(scratch, kind)
        config = json.loads((folder / "config.json").read_text())
        reference = Reference(config, load_file(folder / "model.safetensors"), TOKEN_COUNT)
    steering = np.sin(np.arange(3 * 128)).reshape(3, 128)
    ids, probs = reference.lens(reference.forward(range(3, 1400, 20), steering, steer_from=60)[-1])
    return {"ids": ids.ravel().tolist(), "probs": probs.astype(float).round(6).ravel().tolist()}


def sliders_case():
    """Vectors are exact in float32, flat [its layers, hidden]. The sum is float64, flat [layers, hidden]."""
    layers, hidden = 4, 6
    rng = np.random.default_rng(0)
    sliders = [
        (strength, {layer: 200 * rng.standard_normal(hidden, np.float32) for layer in steered})
        for strength, steered in [(0.35, [2]), (-0.1, [2]), (1 / 3, [0, 2, 3]), (0.0, [1])]
    ]
    return {
        "layers": layers,
        "hiddenSize": hidden,
        "sliders": [
            {"strength": strength, "layers": list(vectors), "vectors": np.ravel([*vectors.values()]).tolist()}
            for strength, vectors in sliders
        ],
        "sum": sum_sliders(sliders, layers, hidden).ravel().tolist(),
    }


def read(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, case in ({kind: lens_case(kind) for kind in KINDS} | {"sliders": sliders_case()}).items():
        (FOLDER / f"{name}.json").write_text(json.dumps(case) + "\n")
