"""Small made-up directions, captures and probes. `python -m tests.core.examples` writes the golden files.

A golden file is named for its format version, so a new version adds files and the old ones stay.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from steerscope.core import Capture, CaptureSpec, Direction, ModelIdentity
from steerscope.core.files import read_fields
from steerscope.methods.probes import Probe

GOLDEN = Path(__file__).parents[2] / "fixtures" / "formats"
MODEL = ModelIdentity("example/model", "abc123", "1" * 64, layers=6, hidden_size=4)
OTHER_MODEL = ModelIdentity("example/other", None, "2" * 64, layers=6, hidden_size=4)


def direction():
    return Direction({2: [3, 0, -4, 0], 5: [0, 1, 0, 0]}, {2: 5.0}, MODEL, {"method": "example"})


def two_sided_direction():
    return replace(direction(), low_vectors={2: [0, 5, 0, 0]})


def intervention():
    return direction().steer(0.25) + direction().at(2).project_out()


def capture_of(rows, prompts=None, layers=(2,)):
    """`rows` is [texts, layers, hidden]: the last prompt token of each text."""
    model = ModelIdentity("example/model", "abc123", "1" * 64, layers=6, hidden_size=rows.shape[-1])
    prompts = prompts or [f"prompt {number}" for number in range(len(rows))]
    spec = CaptureSpec(layers=layers)
    return Capture.concatenate(
        [Capture.from_residuals(row[None], 1, spec, model, p) for row, p in zip(rows, prompts, strict=True)]
    )


def capture():
    return capture_of(np.arange(48, dtype=np.float32).reshape(12, 1, 4))


def generation():
    spec, residuals = CaptureSpec(layers=(2,), position="all", source="generation"), np.ones((3, 1, 4))
    label = {7: "Hi", 8: " the", 9: "re"}.get
    return Capture.from_residuals(
        residuals, 1, spec, MODEL, "Hi", " there", token_ids=[7, 8, 9], label=label, cut_off=True
    )


def probe():
    return Probe.fit(capture(), [number >= 6 for number in range(12)])


if __name__ == "__main__":
    files = {f"v{json.loads(text := intervention().to_json())['version']}.intervention.json": text.encode()}
    for make in (direction, two_sided_direction, capture, generation, probe):
        data, variant = make().to_bytes(), "-tokens" if make is generation else ""
        files["v{version}{variant}.{format}".format(**read_fields(data), variant=variant)] = data
    for name, data in files.items():
        if not (GOLDEN / name).exists():
            (GOLDEN / name).write_bytes(data)
