"""What each key owns and has spent. All of it lives in the store, where every replica sees it."""

import re
import threading
import time
from typing import Literal

from steerscope.server.errors import ApiError
from steerscope.server.keys import Key
from steerscope.server.store import Store

Kind = Literal["models", "captures"]

# Measuring storage means listing every file, so a measurement is trusted for this long.
STORAGE_TRUSTED_SECONDS = 5.0


class Artifacts:
    """One key's registered models and captures, each named by the hash of its content."""

    def __init__(self, store: Store, owner: str) -> None:
        self._store, self._folder = store, f"owners/{owner}"
        self._lock = threading.Lock()
        self._used, self._measured_at = 0, -STORAGE_TRUSTED_SECONDS
        self._reserved = 0

    def put(self, kind: Kind, name: str, data: bytes, quota: int | None = None) -> None:
        """Without a `quota` nothing is checked, as for bytes that were reserved."""
        if self.size(kind, name) is not None:
            return
        if quota is None:
            self._store.write(self._path(kind, name), data)
            with self._lock:
                self._used += len(data)
            return
        with self._lock:
            self._measure(len(data), quota)
            self._grant(len(data), len(data), quota)
            self._store.write(self._path(kind, name), data)
            self._used += len(data)

    def needs_refresh(self, wanted: int, quota: int) -> bool:
        stale = time.monotonic() > self._measured_at + STORAGE_TRUSTED_SECONDS
        return stale or self._used + self._reserved + wanted > quota

    def refresh(self, wanted: int, quota: int) -> None:
        """The blocking I/O that precedes `reserve`."""
        with self._lock:
            self._measure(wanted, quota)

    def reserve(self, least: int, most: int, quota: int | None) -> int:
        """Sets aside as much of `most` bytes as the quota has left. For the event loop, as is `release`."""
        granted = most if quota is None else self._grant(least, most, quota)
        self._reserved += granted
        return granted

    def release(self, reserved: int) -> None:
        self._reserved -= reserved

    def get(self, kind: Kind, name: str) -> bytes | None:
        return self._store.read(self._path(kind, name)) if _is_name(name) else None

    def size(self, kind: Kind, name: str) -> int | None:
        return self._store.size(self._path(kind, name)) if _is_name(name) else None

    def sizes(self, kind: Kind) -> dict[str, int]:
        return self._store.sizes(f"{self._folder}/{kind}")

    def delete(self, kind: Kind, name: str) -> bool:
        if found := self.size(kind, name) is not None:
            self._store.delete(self._path(kind, name))
        return found

    def bytes_used(self) -> int:
        return sum(self.sizes("models").values()) + sum(self.sizes("captures").values())

    def _measure(self, wanted: int, quota: int) -> None:
        if self.needs_refresh(wanted, quota):
            self._used, self._measured_at = self.bytes_used(), time.monotonic()

    def _grant(self, least: int, most: int, quota: int) -> int:
        if (left := quota - self._used) < least:
            raise ApiError(
                429,
                "insufficient_quota",
                f"This key stores {self._used:,} of its {quota:,} bytes, and this may need {least:,} "
                "more. Delete captures or models, capture less, or ask for a larger quota.",
            )
        if left - self._reserved < (granted := min(most, left)):
            raise ApiError(429, "rate_limit_exceeded", "Replies in progress hold this key's last storage.")
        return granted

    def _path(self, kind: Kind, name: str) -> str:
        return f"{self._folder}/{kind}/{name}"


class TokenLedger:
    """One key's tokens, counted across replicas and restarts without a shared lock.

    Each process keeps its own running total in the name of an empty file, `REPLICA-TOKENS`. So no two write
    the same file, and one listing reads them all.
    """

    def __init__(self, store: Store, owner: str, replica: str) -> None:
        self._store, self._folder, self._replica = store, f"owners/{owner}/tokens", replica
        self._lock, self._writing = threading.Lock(), threading.Lock()
        self._totals = {replica: 0}
        self._reserved = self._written = 0

    def refresh(self) -> int:
        """Reads what the other processes have recorded, and returns the sum."""
        names = self._store.names(self._folder)
        with self._lock:
            for replica, _, total in (name.rpartition("-") for name in names):
                if total.isdecimal():  # a shared folder gathers other files too
                    self._totals[replica] = max(int(total), self._totals.get(replica, 0))
            return sum(self._totals.values())

    def reserve(self, least: int, most: int, quota: int | None) -> int:
        """Sets aside as much of `most` as the quota has left, so that requests at once cannot overspend."""
        with self._lock:
            left = most + self._reserved if quota is None else quota - sum(self._totals.values())
            if left < least:
                raise ApiError(
                    429,
                    "insufficient_quota",
                    f"This key has {max(left, 0):,} of its {quota:,} tokens left, and the request may need "
                    f"{least:,}. Lower max_completion_tokens, or ask for a larger quota.",
                )
            if left - self._reserved < (granted := min(most, left)):
                raise ApiError(429, "rate_limit_exceeded", "Replies in progress hold this key's last tokens.")
            self._reserved += granted
            return granted

    def settle(self, reserved: int, used: int) -> None:
        with self._lock:
            self._reserved -= reserved
            self._totals[self._replica] += used

    def write(self) -> None:
        """Records what has been settled. Replies that end together share one write."""
        with self._writing:
            if (total := self._totals[self._replica]) > self._written:
                self._store.write(f"{self._folder}/{self._replica}-{total}", b"")
                self._store.delete(f"{self._folder}/{self._replica}-{self._written}")
                self._written = total


class Accounts:
    def __init__(self, store: Store, replica: str) -> None:
        self._store, self._replica = store, replica
        self._artifacts: dict[str, Artifacts] = {}
        self._ledgers: dict[str, TokenLedger] = {}

    def artifacts(self, key: Key) -> Artifacts:
        return self._artifacts.setdefault(key.name, Artifacts(self._store, key.name))

    def ledger(self, key: Key) -> TokenLedger:
        return self._ledgers.setdefault(key.name, TokenLedger(self._store, key.name, self._replica))


def _is_name(name: str) -> bool:
    """Names come from clients, and must never reach outside the owner's folder."""
    return bool(re.fullmatch(r"[a-z0-9-]{1,100}", name))
