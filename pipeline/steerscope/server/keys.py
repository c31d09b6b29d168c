"""API keys. The file holds only their hashes, and is read for every request, so changes act at once."""

import hashlib
import re
import secrets
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from steerscope.core.files import first_problem
from steerscope.errors import SteerscopeError
from steerscope.server.store import Store

# A name is also its owner's folder, on file systems that may ignore letter case.
NAME = r"[a-z0-9][a-z0-9_.@-]{0,63}"


class Key(BaseModel):
    """A quota of None is no limit."""

    model_config = ConfigDict(extra="forbid")

    name: str = Field(pattern=f"^{NAME}$")
    sha256: str
    token_quota: NonNegativeInt | None = None
    storage_quota: NonNegativeInt | None = None
    revoked: bool = False


# The one user of a server without keys. No real key can have this name.
LOCAL = Key.model_construct(name="_local", sha256="")


class _KeyFile(BaseModel):
    version: Literal[1] = 1
    keys: list[Key]


class KeyRing:
    def __init__(self, url: str) -> None:
        self._url = url
        folder, slash, self._name = str(url).replace("\\", "/").rpartition("/")
        self._store = Store(folder + slash or ".")

    def exists(self) -> bool:
        return self._store.size(self._name) is not None

    def read(self) -> list[Key]:
        data = self._store.read(self._name)
        try:
            return _parse(data).keys if data else []
        except ValidationError as error:
            raise SteerscopeError(f"{self._url} is not a file of keys: {first_problem(error)}.") from None

    def find(self, secret: str) -> Key | None:
        # Keys are random and long, so a fast hash without salt is enough, and timing tells nothing.
        hashed = _hash(secret)
        return next((key for key in self.read() if key.sha256 == hashed), None)

    def add(self, name: str, token_quota: int | None = None, storage_quota: int | None = None) -> str:
        """Returns the secret, which is kept nowhere."""
        if not re.fullmatch(NAME, name):
            raise SteerscopeError(f"A key's name is up to 64 of a-z, 0-9 and _.@-, not {name!r}.")
        secret = _new_secret()
        with self._editing() as keys:
            if name in keys:
                raise SteerscopeError(
                    f"There is already a key named {name}. `keys rotate` gives it a new secret."
                )
            keys[name] = Key(
                name=name, sha256=_hash(secret), token_quota=token_quota, storage_quota=storage_quota
            )
        return secret

    def rotate(self, name: str) -> str:
        """A new secret in place of the old or revoked one, for the same artifacts and usage."""
        secret = _new_secret()
        self.update(name, sha256=_hash(secret), revoked=False)
        return secret

    def revoke(self, name: str) -> None:
        self.update(name, revoked=True)

    def update(self, name: str, **fields: object) -> None:
        with self._editing() as keys:
            if name not in keys:
                raise SteerscopeError(f"{self._url} has no key named {name}.")
            keys[name] = Key.model_validate(keys[name].model_dump() | fields)

    @contextmanager
    def _editing(self) -> Iterator[dict[str, Key]]:
        folder = self._store.folder
        with FileLock(folder / f"{self._name}.lock") if folder else nullcontext():
            keys = {key.name: key for key in self.read()}
            yield keys
            self._store.write(
                self._name, _KeyFile(keys=list(keys.values())).model_dump_json(indent=2).encode()
            )


@lru_cache(maxsize=1)
def _parse(data: bytes) -> _KeyFile:
    return _KeyFile.model_validate_json(data.removeprefix(BOM_UTF8))


def _new_secret() -> str:
    return f"sk-steerscope-{secrets.token_urlsafe(32)}"


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
