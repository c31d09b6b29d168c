"""Results as pandas tables in long form: one row for each observation."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from steerscope.display import Result
from steerscope.display.calibration_csv import as_csv
from steerscope.display.guesses import has_probabilities


def lens_table(lens: Result) -> pd.DataFrame:
    positions = np.reshape(lens.position, (-1, 1, 1))
    shape = (len(positions), *lens.ids.shape[-2:])
    tracked_shape = (*shape[:2], len(lens.tracked))

    def joined(top: Any, tracked: Any) -> np.ndarray:
        return np.concatenate([np.broadcast_to(top, shape), np.broadcast_to(tracked, tracked_shape)], axis=-1)

    table = _long(
        position=positions,
        prompt_token=_texts(lens.prompt_tokens)[positions],
        layer=np.arange(shape[1])[:, None] - 1,
        rank=joined(np.arange(shape[2]) + 1, lens.tracked_ranks),
        token=joined(_texts(lens.tokens), _texts(lens.tracked)),
        token_id=joined(lens.ids, np.array(lens.tracked_ids, np.int32)),
        probability=np.where(has_probabilities(lens), joined(lens.probs, lens.tracked_probs), np.nan),
        score=joined(lens.scores, lens.tracked_scores),
    )
    table = table.drop_duplicates(["position", "layer", "token_id"], ignore_index=True)
    return table.assign(tracked=table.token_id.isin(lens.tracked_ids))


def trace_table(trace: Result) -> pd.DataFrame:
    return _long(
        layer=np.array(trace.layers)[:, None],
        position=np.arange(len(trace.tokens)),
        token=_texts(trace.tokens),
        clean_token=_texts(trace.clean_tokens),
        effect=trace.effects,
        recovered=trace.recovered,
    )


def readings_table(readings: Result) -> pd.DataFrame:
    columns = {"position": range(len(readings)), "token": readings.tokens, "token_id": readings.ids}
    # Joined side by side, so that a reader called "token" replaces nothing.
    return pd.concat([pd.DataFrame(columns), pd.DataFrame(dict(readings.values))], axis=1)


def capture_table(capture: Result) -> pd.DataFrame:
    table = _long(
        layer=np.array(capture.layers)[:, None],
        example=capture.example_of,
        prompt=_texts(capture.prompts)[capture.example_of],
        reply=_texts([example.reply for example in capture.examples])[capture.example_of],
        position=capture.positions,
        token=_texts(capture.tokens),
        token_id=capture.token_ids,
        norm=np.stack([np.linalg.norm(capture[layer], axis=1) for layer in capture.layers]),
    )
    return table.assign(activation=[row for layer in capture.layers for row in capture[layer]])


def calibration_table(calibration: Result) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(as_csv(calibration)))


def _long(**columns: np.ndarray) -> pd.DataFrame:
    """A row for each cell of the shape that the columns broadcast to."""
    cells = np.broadcast_arrays(*columns.values())
    return pd.DataFrame({name: values.ravel() for name, values in zip(columns, cells, strict=True)})


def _texts(texts: Sequence[Any]) -> np.ndarray:
    return np.array(texts, dtype=object)  # numpy's own strings would drop a trailing NUL
