"""Residual-stream vectors: checked once, then read-only float32."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from steerscope.errors import SteerscopeError

Floats = NDArray[np.float32]


def as_vector(values: Any, what: str = "The vector") -> Floats:
    """A torch tensor goes through a list, since numpy reads neither bfloat16 nor a GPU's memory."""
    try:
        with np.errstate(over="ignore"):
            vector = np.array(values.tolist() if hasattr(values, "detach") else values, dtype=np.float32)
    except (TypeError, ValueError, OverflowError):
        raise SteerscopeError(f"{what} is not a list of numbers.") from None
    if vector.ndim != 1 or not vector.size:
        raise SteerscopeError(f"{what} must be one row of numbers, but has shape {list(vector.shape)}.")
    if not np.isfinite(vector).all():
        raise SteerscopeError(f"{what} holds NaN or infinite values.")
    vector.flags.writeable = False
    return vector


def length(vector: Floats) -> float:
    return float(np.linalg.norm(vector.astype(np.float64)))


def with_length(vector: Floats, wanted: float) -> Floats:
    if not vector.any():
        raise SteerscopeError("A vector of zeros points nowhere, so it cannot be scaled or projected out.")
    return (vector.astype(np.float64) * (wanted / length(vector))).astype(np.float32)


Vector = Annotated[
    Floats,
    PlainValidator(lambda values: as_vector(values)),
    PlainSerializer(lambda vector: vector.tolist(), when_used="json"),
    WithJsonSchema({"type": "array", "items": {"type": "number"}}),
]
