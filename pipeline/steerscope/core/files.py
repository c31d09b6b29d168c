"""The container of directions, captures and probes: safetensors, with versioned JSON metadata."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import BaseModel, ValidationError

from steerscope.errors import SteerscopeError

FORMAT_VERSIONS = (1, 2)
METADATA_KEY = "steerscope"
MAX_INPUT_BYTES = 256 * 2**20
LFS_POINTER = b"version https://git-lfs.github.com/spec/"
PICKLE_SUFFIXES = (".pt", ".pth", ".pkl", ".pickle", ".ckpt")

PathLike = str | os.PathLike[str]
Tensors = Mapping[str, np.ndarray]
Header = TypeVar("Header", bound=BaseModel)


class Stored:
    """Something with a file of its own. Subclasses call `pack` and `unpack`."""

    def to_bytes(self) -> bytes:
        """The content of its file."""
        raise NotImplementedError

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Reads the `data` that `to_bytes` gave."""
        raise NotImplementedError

    def save(self, path: PathLike) -> None:
        """Writes it to `path` as safetensors, whole or not at all."""
        data = self.to_bytes()
        with replacing(path) as draft:
            draft.write_bytes(data)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Reads the file that `save` wrote at `path`."""
        with reading(path) as file:
            return cls.from_bytes(file.read_bytes())


def pack(kind: str, header: BaseModel, tensors: Tensors, version: int = 1) -> bytes:
    """`version` is the oldest that holds the content, so that earlier releases open what they can."""
    fields = {"format": kind, "version": version, **header.model_dump(mode="json")}
    contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    return safetensors.numpy.save(contiguous, {METADATA_KEY: json.dumps(fields)})


def unpack(kind: str, header: type[Header], data: bytes) -> tuple[Header, Tensors]:
    fields = read_fields(data)
    if data.startswith(LFS_POINTER):
        raise SteerscopeError(f"Expected a {kind}, but this is a Git LFS pointer. Run `git lfs pull`.")
    if fields.get("format") != kind:
        found = f"a {fields['format']}" if "format" in fields else "not a Steerscope file"
        raise SteerscopeError(f"Expected a {kind}, but this is {found}.")
    if fields.get("version") not in FORMAT_VERSIONS:
        raise SteerscopeError(
            f"This {kind} has format version {fields.get('version')}, and this release reads up to "
            f"version {FORMAT_VERSIONS[-1]}. Upgrade Steerscope."
        )
    try:
        return header.model_validate(fields), _Required(safetensors.numpy.load(data))
    except ValidationError as error:
        raise SteerscopeError(f"This {kind} is damaged: {first_problem(error)}.") from None
    except safetensors.SafetensorError as error:
        raise SteerscopeError(f"This {kind} is damaged or cut short: {error}.") from None


def read_fields(data: bytes) -> dict[str, Any]:
    """Our metadata, or nothing for any other file. safetensors itself gives metadata only for paths."""
    try:
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        return dict(json.loads(header["__metadata__"][METADATA_KEY]))
    except (ValueError, KeyError, TypeError, RecursionError):
        return {}


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{place}: {message}" if place else message


def file_digest(path: Path) -> str:
    """The SHA-256 of a file of any size, in hex."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_size(path: Path, limit: int = MAX_INPUT_BYTES) -> None:
    """For pairs, prompts and directions. A larger file is something else, such as a model."""
    if (size := path.stat().st_size) > limit:
        raise SteerscopeError(f"The file has {size >> 20} MiB, and the limit is {limit >> 20} MiB.")


def check_not_lfs_pointers(*paths: Path) -> None:
    """A clone made without Git LFS has a few lines of text in the place of each large file."""
    for path in paths:
        if path.is_file() and path.stat().st_size < 1024 and path.read_bytes().startswith(LFS_POINTER):
            raise SteerscopeError(
                f"{path.name} is a Git LFS pointer, not the file itself. Run `git lfs pull` in {path.parent}."
            )


@contextmanager
def reading(path: PathLike) -> Iterator[Path]:
    """Whatever goes wrong inside is reported with the file's name."""
    try:
        file = Path(path).expanduser()
        check_not_lfs_pointers(file)
        yield file
    except OSError as error:
        raise SteerscopeError(f"Cannot read {error.filename or path}: {error.strerror or error}.") from None
    except SteerscopeError as error:
        raise SteerscopeError(f"{path}: {error}") from None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a draft that takes the file's place once it is whole, so that a failure loses nothing."""
    target = Path(path).expanduser()
    draft = target.parent / f".{uuid.uuid4().hex}.draft"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise SteerscopeError(f"Cannot write {path}: {error.strerror or error}.") from None


class _Required(dict[str, np.ndarray]):
    def __missing__(self, name: str) -> np.ndarray:
        raise SteerscopeError(f"The file is damaged: it has no tensor {name}.")
