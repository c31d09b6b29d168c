"""Runs the standalone graph in plain onnxruntime."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnxruntime


def standalone_session(model: Path | bytes) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])


def run_standalone(
    session: onnxruntime.InferenceSession,
    prompt_ids: Sequence[int],
    next_ids: Sequence[int],
    steering: np.ndarray,
) -> Iterator[dict[str, np.ndarray]]:
    """The outputs after the prompt, and after each further token. `steering` is [rows, L, hidden]."""
    rows = len(steering)
    feeds = {"steering_vec": steering, "steering_scale": np.ones(rows, np.float32)}
    for past in session.get_inputs():
        if past.name.startswith("past."):
            dtype = np.float16 if past.type == "tensor(float16)" else np.float32
            feeds[past.name] = np.zeros((rows, past.shape[1], 0, past.shape[3]), dtype)
    names = [output.name for output in session.get_outputs()]
    for ids in (prompt_ids, *([token] for token in next_ids)):
        feeds["input_ids"] = np.array([ids] * rows, np.int32)
        outputs = dict(zip(names, session.run(names, feeds), strict=True))
        feeds |= {name.replace("present.", "past."): outputs[name] for name in names if "present." in name}
        yield outputs
