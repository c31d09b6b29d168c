"""Files in a folder or at any fsspec URL. A reader sees the whole of a file or none of it."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem

from steerscope.errors import SteerscopeError

# With less room than this, a store counts as full.
LEAST_ROOM_BYTES = 2**20


class StorageError(SteerscopeError):
    def __init__(self, root: str, cause: str) -> None:
        super().__init__(f"Cannot write to {root}: {cause}.")
        self.cause = cause


class Store:
    def __init__(self, url: str) -> None:
        try:
            # Other replicas write here too, so a cached listing would be wrong.
            self._files, root = fsspec.url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise SteerscopeError(f"Cannot open {url}: {error}") from None
        self._root = root.rstrip("/")
        self.folder = Path(root) if isinstance(self._files, LocalFileSystem) else None
        self._failing_size: int | None = None  # writes of this size failed, and none has worked since

    @property
    def failing(self) -> bool:
        return self._failing_size is not None

    def check_room(self, size: int) -> None:
        """Raises what writing `size` bytes would, as far as the free space and the last failure tell."""
        if self.folder and self.folder.is_dir() and (free := shutil.disk_usage(self.folder).free) < size:
            cause = f"{os.strerror(errno.ENOSPC)} ({free:,} bytes are free, and {size:,} are needed)"
            raise StorageError(self._root, cause)
        if (failing := self._failing_size) is not None and size >= failing:
            with self.marked(failing):
                pass

    def write(self, name: str, data: bytes) -> None:
        try:
            self._write(name, data)
        except OSError as error:
            self._failing_size = min(len(data), LEAST_ROOM_BYTES)
            raise StorageError(self._root, error.strerror or str(error)) from error
        if len(data) >= (self._failing_size or 0):
            self._failing_size = None

    def _write(self, name: str, data: bytes) -> None:
        if self.folder:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
        folder = self._path(name).rpartition("/")[0]
        draft = f"{folder}/.{uuid.uuid4().hex}"
        self._files.makedirs(folder, exist_ok=True)
        try:
            self._files.pipe_file(draft, data)
            if self.folder:
                Path(draft).chmod(0o600)
            self._files.mv(draft, self._path(name))
        except OSError:
            with suppress(OSError):
                self._files.rm_file(draft)
            raise

    def read(self, name: str) -> bytes | None:
        try:
            return self._files.cat_file(self._path(name))
        except FileNotFoundError:
            return None

    def size(self, name: str) -> int | None:
        try:
            return self._files.size(self._path(name))
        except FileNotFoundError:
            return None

    def names(self, folder: str) -> list[str]:
        try:
            paths = self._files.ls(self._path(folder), detail=False)
        except FileNotFoundError:
            return []
        return sorted(name for path in paths if not (name := path.rpartition("/")[2]).startswith("."))

    def sizes(self, folder: str) -> dict[str, int]:
        entries = self._files.find(self._path(folder), detail=True)
        sizes = {path.rpartition("/")[2]: entry["size"] for path, entry in entries.items()}
        return {name: sizes[name] for name in sorted(sizes) if not name.startswith(".")}

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._files.rm_file(self._path(name))

    @contextmanager
    def marked(self, size: int = 0) -> Iterator[str]:
        """Yields the name of a passing file, which shows that the store can be written and who shares it."""
        name = f".{uuid.uuid4().hex}"
        self.write(name, bytes(size))
        try:
            yield name
        finally:
            self.delete(name)

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"
