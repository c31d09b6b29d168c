"""Bytes that a browser downloads, cut into chunks that are named by their content."""

import hashlib
from pathlib import Path

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

# Well under the 25 MiB that the strictest host allows, and little to lose when a download breaks.
CHUNK_BYTES = 8 * 2**20
ASSET_FOLDER = "assets"


class Schema(BaseModel):
    """Part of the manifest: snake_case in Python, camelCase in JSON."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        json_schema_serialization_defaults_required=True,
    )


class Chunk(Schema):
    """One file of an asset. Its path is relative to where the assets lie."""

    path: str
    size: int
    sha256: str


class Asset(Schema):
    """Bytes that a browser downloads in chunks, and checks by their hashes."""

    size: int
    chunks: list[Chunk]


def write_asset(content: bytes | bytearray, root: Path) -> Asset:
    """Writes the chunks under `root`, to which their paths are relative."""
    (root / ASSET_FOLDER).mkdir(parents=True, exist_ok=True)
    chunks = []
    for start in range(0, len(content), CHUNK_BYTES):
        piece = memoryview(content)[start : start + CHUNK_BYTES]
        digest = hashlib.sha256(piece).hexdigest()
        path = f"{ASSET_FOLDER}/{digest[:24]}.bin"
        (root / path).write_bytes(piece)
        chunks.append(Chunk(path=path, size=len(piece), sha256=digest))
    return Asset(size=len(content), chunks=chunks)
