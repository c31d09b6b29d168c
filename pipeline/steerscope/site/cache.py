"""The results of a build's stages, each in a folder that is named by its inputs."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar

from filelock import FileLock, Timeout
from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from steerscope import progress
from steerscope.folders import cache_folder
from steerscope.site.publish import files_under

T = TypeVar("T")

UNUSED_DAYS = 30
_PACKAGE = Path(__file__).parent.parent
_RECORD = "stage.json"


@dataclass(frozen=True)
class Stage(Generic[T]):
    value: T
    folder: Path
    """Whatever lies in its `public` folder is published."""

    @property
    def key(self) -> str:
        return self.folder.name

    @property
    def public(self) -> Path:
        return self.folder / "public"


def run_stage(
    kind: str, inputs: object, result: type[T], make: Callable[[Path], T], news: str | None = None
) -> Stage[T]:
    """Calls `make` with an empty folder, unless a complete result for the same inputs is there already.

    The record is written last, so a stage that was killed counts as missing.
    """
    folder = _stages() / f"{kind}-{digest(inputs)}"
    adapter = TypeAdapter(result)
    with _lock(folder):
        if (stored := _stored_value(folder)) is None:
            shutil.rmtree(folder, ignore_errors=True)
            (folder / "public").mkdir(parents=True)
            try:
                started = time.monotonic()
                stored = adapter.dump_json(make(folder))
                (folder / _RECORD).write_bytes(to_json({"sizes": _sizes(folder), "value": stored}))
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            if news:
                progress.say(f"{news} ({time.monotonic() - started:.0f} s)")
        os.utime(folder)
    return Stage(adapter.validate_json(stored), folder)


def forget_unused() -> None:
    for folder in _stages().glob("*/"):
        with suppress(Timeout, FileNotFoundError), FileLock(f"{folder}.lock", blocking=False):
            if time.time() - folder.stat().st_mtime > UNUSED_DAYS * 86_400:
                shutil.rmtree(folder)


def digest(inputs: object) -> str:
    content = inputs if isinstance(inputs, bytes) else to_json(inputs, bytes_mode="hex")
    return hashlib.sha256(content).hexdigest()[:20]


@cache
def source_of(*parts: str) -> str:
    """A digest of some of Steerscope's own code. A stage's code is one of its inputs."""
    paths = [_PACKAGE / part for part in parts]
    files = [file for path in paths for file in (sorted(path.rglob("*.py")) if path.is_dir() else [path])]
    return digest(b"".join(file.read_bytes() for file in files))


def _stages() -> Path:
    return cache_folder() / "stages"


def _lock(folder: Path) -> FileLock:
    lock = FileLock(f"{folder}.lock")
    try:
        with lock.acquire(blocking=False):
            pass
    except Timeout:
        progress.say("Waiting for another build, which is at the same stage.")
    return lock


def _stored_value(folder: Path) -> bytes | None:
    try:
        record = from_json((folder / _RECORD).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return record["value"].encode() if record["sizes"] == _sizes(folder) else None


def _sizes(folder: Path) -> dict[str, int]:
    return {name: (folder / name).stat().st_size for name in files_under(folder) if name != _RECORD}
