"""llama.cpp's control vectors: GGUF tensors `direction.N`, added as they are to the output of block N."""

import re
from pathlib import Path

import gguf

from steerscope.core.direction import Direction, DirectionHeader
from steerscope.core.files import PathLike, replacing
from steerscope.errors import SteerscopeError

ARCHITECTURE = "controlvector"
ARCHITECTURE_KEY = gguf.Keys.General.ARCHITECTURE
# llama.cpp ignores keys that it does not know. This one keeps a round trip from losing the checkpoint.
HEADER_KEY = "steerscope.header"


def read_control_vector(path: Path) -> Direction:
    try:
        reader = gguf.GGUFReader(path)
        fields = {
            key: field.contents()
            for key in (ARCHITECTURE_KEY, HEADER_KEY)
            if (field := reader.get_field(key))
        }
        header = DirectionHeader.model_validate_json(fields[HEADER_KEY]) if HEADER_KEY in fields else None
    except (ValueError, IndexError, KeyError, OverflowError) as error:
        raise SteerscopeError(f"This GGUF file is damaged or cut short: {error}.") from None
    if (found := fields.get(ARCHITECTURE_KEY)) != ARCHITECTURE:
        raise SteerscopeError(f"This GGUF file is not a control vector: its architecture is {found!r}.")
    vectors = {}
    for tensor in reader.tensors:
        if not (match := re.fullmatch(r"direction\.(\d+)", tensor.name)):
            raise SteerscopeError(f"A control vector's tensors are named direction.N, not {tensor.name!r}.")
        vectors[int(match[1])] = gguf.dequantize(tensor.data, tensor.tensor_type)
    if header is None:
        return Direction(vectors, provenance={"method": "control_vector", "source": path.name})
    return Direction(vectors, header.norms, header.model, header.provenance)


def write_control_vector(direction: Direction, path: PathLike) -> list[Path]:
    """Returns the files. A control vector has one side, so a low side of its own goes to NAME-low.gguf.

    llama.cpp adds the vectors at every position, which is the scope `all`.
    """
    path = Path(path)
    _write(direction.side(1), path)
    if not direction.low_vectors:
        return [path]
    _write(direction.side(-1), low := path.with_stem(f"{path.stem}-low"))
    return [path, low]


def _write(direction: Direction, path: Path) -> None:
    if 0 in direction.vectors:
        raise SteerscopeError(
            "llama.cpp cannot steer layer 0. Fit at a later layer, or leave it out with direction.at(...)."
        )
    with replacing(path) as draft:
        writer = gguf.GGUFWriter(draft, ARCHITECTURE)
        writer.add_string(
            f"{ARCHITECTURE}.model_hint", direction.model.name if direction.model else "unknown"
        )
        writer.add_uint32(f"{ARCHITECTURE}.layer_count", len(direction.vectors))
        writer.add_string(HEADER_KEY, direction.header.model_dump_json())
        for layer, vector in direction.vectors.items():
            writer.add_tensor(f"direction.{layer}", vector)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
