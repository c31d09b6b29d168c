"""One way in for a direction from any source."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from steerscope.core.arrays import TensorFile, read_npy
from steerscope.core.control_vector import read_control_vector
from steerscope.core.direction import Direction
from steerscope.core.files import (
    METADATA_KEY,
    PICKLE_SUFFIXES,
    PathLike,
    check_size,
    read_fields,
    reading,
)
from steerscope.core.identity import ModelIdentity
from steerscope.errors import SteerscopeError
from steerscope.methods.autoencoders.sae import DICTIONARY_FILES, SparseAutoencoder
from steerscope.methods.probes.probe import Probe

_GGUF, _NPY = b"GGUF", b"\x93NUMPY"


def read_direction(
    source: PathLike,
    identity: ModelIdentity | None = None,
    feature: int | None = None,
    layer: int | None = None,
    transfer: bool = False,
) -> Direction:
    """Reads a direction from a file of Steerscope's or of another tool.

    Args:
        source: A direction, a probe, a GGUF control vector, a plain array or a sparse autoencoder's folder.
        identity: The checkpoint that the result belongs to. A file that names another is refused.
        feature: Which feature of a sparse autoencoder.
        layer: Places a bare vector, or picks one layer of several.
        transfer: Accepts a file that names another checkpoint.

    Example:
        >>> ss.read_direction("happy.gguf", model.identity, layer=16).steer(0.5, "all")
    """
    path = Path(source).expanduser()
    is_dictionary = feature is not None or path.is_dir() or path.name in DICTIONARY_FILES
    dictionary = SparseAutoencoder.load(source, layer) if is_dictionary else None
    with reading(source):
        if dictionary and feature is None:
            raise SteerscopeError(
                f"Say which of its {dictionary.feature_count} features to take (--feature)."
            )
        if dictionary and feature is not None:
            direction = dictionary.direction(feature)
        else:
            direction = _read_file(path, identity, layer)
        if layer is not None:
            direction = direction.at(layer)
        if not any(vector.any() for vector in direction.vectors.values()):
            raise SteerscopeError("The direction is all zeros, so it would change nothing.")
        if identity is None:
            return direction
        if not transfer:
            direction.check(identity)
        return direction.transferred(identity)


def _read_file(path: Path, identity: ModelIdentity | None, layer: int | None) -> Direction:
    """The first bytes tell the formats apart, whatever the file is called."""
    with path.open("rb") as file:
        start = file.read(9)
    is_safetensors = start[4:] == b"\0\0\0\0{"
    if path.suffix.lower() in PICKLE_SUFFIXES and not (is_safetensors or start.startswith((_GGUF, _NPY))):
        raise SteerscopeError(
            "This is a pickle, which can run code and is never opened. Save a vector with numpy.save, or a "
            "sparse autoencoder as an SAELens folder."
        )
    check_size(path)
    if start.startswith(_GGUF):
        return read_control_vector(path)
    if start.startswith(_NPY):
        vectors = _place(read_npy(path), identity, layer)
    elif is_safetensors:
        tensors = TensorFile(path)
        if METADATA_KEY in tensors.metadata:
            data = path.read_bytes()
            is_probe = read_fields(data).get("format") == "probe"
            return Probe.from_bytes(data).direction if is_probe else Direction.from_bytes(data)
        vectors = _place_named({name: tensors.read(name) for name in tensors.shapes}, identity, layer)
    elif path.suffix.lower() == ".json":
        vectors = _read_json(path, identity, layer)
    else:
        raise SteerscopeError("This is not a direction, probe, GGUF, .npy, .safetensors or .json file.")
    return Direction(vectors, provenance={"method": "array", "source": path.name})


def _read_json(path: Path, identity: ModelIdentity | None, layer: int | None) -> Mapping[int, np.ndarray]:
    try:
        value = json.loads(path.read_text(encoding="utf-8-sig"))
        named = value if isinstance(value, dict) else {"vector": value}
        arrays = {name: np.array(numbers, dtype=np.float64) for name, numbers in named.items()}
    except (ValueError, TypeError, RecursionError, OverflowError) as error:
        raise SteerscopeError(
            f"Expected numbers, as a list or as one list for each layer: {error}."
        ) from None
    return _place_named(arrays, identity, layer)


def _place_named(
    arrays: Mapping[str, np.ndarray], identity: ModelIdentity | None, layer: int | None
) -> Mapping[int, np.ndarray]:
    """Arrays named for their layers (`14`, `layer.14`, `layer_14`), or a single one under any name."""
    numbers = [re.fullmatch(r"(?:(?:layers?|direction)[._ ]?)?(\d+)", name, re.IGNORECASE) for name in arrays]
    placed = {int(n[1]): array.squeeze() for n, array in zip(numbers, arrays.values(), strict=True) if n}
    if len(placed) == len(arrays):
        return placed
    if len(arrays) == 1:
        return _place(next(iter(arrays.values())), identity, layer)
    raise SteerscopeError(f"Name each array for its layer, as layer.14, not {', '.join(list(arrays)[:4])}.")


def _place(values: ArrayLike, identity: ModelIdentity | None, layer: int | None) -> Mapping[int, np.ndarray]:
    """One vector for the given layer, or a row for every layer, of which rows of zeros are left out."""
    array = np.squeeze(values)
    if array.ndim != 2:
        if layer is None:
            raise SteerscopeError("A bare vector does not say which layer it is for. Give it (--layer).")
        return {layer: array}
    if identity and len(array) != identity.layers:
        raise SteerscopeError(
            f"The array has shape {list(array.shape)}. Expected [{identity.hidden_size}] with a layer, or "
            f"[{identity.layers}, {identity.hidden_size}] with row k for layer k and none for the embedding."
        )
    return {k: row for k, row in enumerate(array) if row.any()} or {layer or 0: array[0]}
