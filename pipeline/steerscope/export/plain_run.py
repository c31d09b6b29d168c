"""Runs the standalone graph in plain onnxruntime."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike

from steerscope.backends.protocol import require
from steerscope.core import Intervention
from steerscope.errors import SteerscopeError
from steerscope.reference import PlacedTerm

SUPPORTED = {"add", "project_out", "clamp", "swap", "residual", "positions", "profile", "when", "readers"}
"""Of `backends.protocol.FEATURES`. Only an added vector can have a `when`."""
# So steep that in float32 no reading falls on the slope of a threshold's step.
_STEEP = 1e12


def terms_of(intervention: Intervention, prompt_length: int, length: int) -> list[PlacedTerm]:
    """`intervention` as the graph takes it, for `length` tokens of which `prompt_length` are the prompt.

    What the graph cannot run is refused by name.
    """
    require(intervention.needs, SUPPORTED.__contains__, "The exported graph")
    placed = []
    for edit in intervention.edits:
        strength = np.array(edit.strengths(range(length), prompt_length))
        for write, read, offset, low, high in edit.terms:
            if gate := edit.when:
                if read is not None:
                    raise SteerscopeError(f"The exported graph takes `when` on add, but not on {edit.kind}.")
                read, offset, low, high = _STEEP * gate.vector, -_STEEP * gate.threshold, 0.0, 1.0
            elif read is None:
                read, offset = np.zeros_like(write), 1.0
            placed.append(PlacedTerm(edit.layer, read, write, strength, offset, low, high))
    return placed


def standalone_session(model: Path | str | bytes) -> onnxruntime.InferenceSession:
    """A CPU session of `model`, a file or its content."""
    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])


def run_standalone(
    session: onnxruntime.InferenceSession,
    prompt_ids: Sequence[int],
    next_ids: Sequence[int],
    steering: np.ndarray,
    terms: Sequence[Sequence[PlacedTerm]] = (),
    readers: Sequence[tuple[int, np.ndarray]] = (),
) -> Iterator[dict[str, np.ndarray]]:
    """The outputs after `prompt_ids`, and after each of `next_ids`.

    `steering` is [rows, L, hidden]. `terms` holds a list for each row, and `readers` layers with their
    directions. Those two need a graph that was exported with edits.
    """
    rows, _, hidden = steering.shape
    feeds = {"steering_vec": steering, "steering_scale": np.ones(rows, np.float32)}
    for past in session.get_inputs():
        if past.name.startswith("past."):
            dtype = np.float16 if past.type == "tensor(float16)" else np.float32
            feeds[past.name] = np.zeros((rows, past.shape[1], 0, past.shape[3]), dtype)
    edits = [(row, term) for row, own in enumerate(terms) for term in own]
    takes_edits = edits or readers or any(given.name == "edit_layers" for given in session.get_inputs())

    def column(values: list[ArrayLike], *width: int) -> np.ndarray:
        """Each term has an entry of its own, which the other rows leave at zero."""
        table = np.zeros((len(edits), rows, *width), np.float32)
        for entry, ((row, _), value) in enumerate(zip(edits, values, strict=True)):
            table[entry, row] = value
        return table

    if takes_edits:
        feeds["edit_layers"] = np.array([term.layer for _, term in edits], np.int32)
        for name, width in {"read": [hidden], "write": [hidden], "offset": [], "low": [], "high": []}.items():
            feeds[f"edit_{name}"] = column([getattr(term, name) for _, term in edits], *width)
        feeds["read_layers"] = np.array([layer for layer, _ in readers], np.int32)
        feeds["read_vec"] = np.array([vector for _, vector in readers], np.float32).reshape(-1, hidden)
    end = 0
    names = [output.name for output in session.get_outputs()]
    for ids in (prompt_ids, *([token] for token in next_ids)):
        feeds["input_ids"] = np.array([ids] * rows, np.int32)
        start, end = end, end + len(ids)
        if takes_edits:
            feeds["edit_strength"] = column([term.strength[start:end] for _, term in edits], len(ids))
        outputs = dict(zip(names, session.run(names, feeds), strict=True))
        feeds |= {name.replace("present.", "past."): outputs[name] for name in names if "present." in name}
        yield outputs
