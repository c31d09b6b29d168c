"""A hash of a model's weights that is the same however they are sharded, named or widened."""

import hashlib
import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors import SafetensorError, safe_open

from steerscope.errors import SteerscopeError
from steerscope.folders import cache_folder

if TYPE_CHECKING:
    from torch import Tensor

_HASHING_THREADS = 4


def digest(parts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def fingerprint_tensors(tensors: Iterable[tuple[str, "Tensor"]]) -> str:
    # A set, so that a tied head counts once whether or not it was saved.
    return digest(sorted({_hash_tensor(name, tensor) for name, tensor in tensors}))


def fingerprint_files(files: Sequence[Path]) -> str:
    """Remembered on disk for as long as no file changes."""
    stamps = [(str(file.resolve()), file.stat().st_size, file.stat().st_ctime_ns) for file in files]
    note = cache_folder() / "fingerprints" / digest([json.dumps(stamps)])
    if note.is_file():
        return note.read_text()
    with ThreadPoolExecutor(_HASHING_THREADS) as threads:
        fingerprint = digest(sorted(set().union(*threads.map(_hash_file, files))))
    with suppress(OSError):  # a read-only home costs only time
        note.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=note.parent, delete=False) as draft:
            draft.write(fingerprint)
        Path(draft.name).replace(note)
    return fingerprint


def _hash_file(file: Path) -> set[str]:
    try:
        return {_hash_tensor(name, tensor) for name, tensor in _read_tensors(file)}
    except (SafetensorError, RuntimeError) as error:
        raise SteerscopeError(f"{file} is damaged or incomplete ({error}). Fetch it again.") from error


def _read_tensors(file: Path) -> Iterator[tuple[str, "Tensor"]]:
    import torch

    if file.suffix == ".bin":
        yield from torch.load(file, map_location="cpu", weights_only=True).items()
        return
    with safe_open(file, "pt") as tensors:
        yield from ((name, tensors.get_tensor(name)) for name in tensors.keys())  # noqa: SIM118


def _hash_tensor(name: str, tensor: "Tensor") -> str:
    # Of the name only the numbers count: loaders add prefixes, but never move a tensor to another layer.
    hashed = hashlib.sha256(repr((re.findall(r"\d+", name), tuple(tensor.shape))).encode())
    for piece in tensor.detach().reshape(-1).split(1 << 20):
        hashed.update(piece.cpu().float().numpy().data)
    return hashed.hexdigest()
