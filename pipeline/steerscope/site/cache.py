"""The results of a build's stages, each in a folder that is named by its inputs."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from filelock import FileLock, Timeout
from pydantic import TypeAdapter
from pydantic_core import to_json

from steerscope import progress
from steerscope.core.files import file_digest
from steerscope.folders import cache_folder
from steerscope.site.publish import files_under

T = TypeVar("T")

UNUSED_DAYS = 30
_VALUE, _RECORD = "value.json", "stage.json"


@dataclass(frozen=True)
class Stage(Generic[T]):
    """The cached result of one step of the build."""

    value: T
    folder: Path
    """Whatever lies in its `public` folder is published."""

    @property
    def public(self) -> Path:
        """The folder that is copied into the site."""
        return self.folder / "public"


def run_stage(
    kind: str, inputs: object, result: type[T], make: Callable[[Path], T], message: str | None = None
) -> Stage[T]:
    """Calls `make` with an empty folder, unless an unharmed result for the same inputs is there already.

    The inputs must include the code that `make` runs. A record of every file's hash is written last, so a
    stage that was killed or damaged counts as missing.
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
                (folder / _VALUE).write_bytes(stored)
                (folder / _RECORD).write_bytes(_record(folder))
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            if message:
                progress.say(f"{message} ({time.monotonic() - started:.0f} s)")
        os.utime(folder)
    return Stage(adapter.validate_json(stored), folder)


def forget_unused() -> None:
    """Removes the stages that no build has used for `UNUSED_DAYS`."""
    for folder in _stages().glob("*/"):
        with suppress(Timeout, FileNotFoundError), FileLock(f"{folder}.lock", blocking=False):
            if time.time() - folder.stat().st_mtime > UNUSED_DAYS * 86_400:
                shutil.rmtree(folder)


def digest(inputs: object) -> str:
    """A short hash of `inputs`: bytes, or anything that pydantic can write as JSON."""
    content = inputs if isinstance(inputs, bytes) else to_json(inputs, bytes_mode="hex")
    return hashlib.sha256(content).hexdigest()[:20]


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
        value = (folder / _VALUE).read_bytes()
        return value if (folder / _RECORD).read_bytes() == _record(folder) else None
    except FileNotFoundError:
        return None


def _record(folder: Path) -> bytes:
    return to_json(
        {name: file_digest(folder / name) for name in sorted(files_under(folder)) if name != _RECORD}
    )
