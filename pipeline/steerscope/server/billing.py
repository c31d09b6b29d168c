"""One request's claim on its key's tokens."""

import asyncio

from steerscope.server.errors import log
from steerscope.server.keys import LOCAL, Key
from steerscope.server.service import Service
from steerscope.server.store import StorageError


class Bill:
    """Tokens are reserved before the work, and settled after it."""

    def __init__(self, service: Service, key: Key) -> None:
        self._service, self._key, self._ledger = service, key, service.accounts.ledger(key)
        self._reserved = 0

    async def reserve(self, least: int, most: int) -> int:
        """Returns how many tokens the request may use. It must then be settled or cancelled."""
        store, quota = self._service.store, self._key.token_quota
        if store.failing and self._key is not LOCAL:  # a bill is an empty file
            await asyncio.to_thread(store.check_room, 0)
        if quota is not None:
            await asyncio.to_thread(self._ledger.refresh)
        self._reserved = self._ledger.reserve(least, most, quota)
        return self._reserved

    def cancel(self) -> None:
        self._ledger.settle(self._reserved, 0)

    async def settle(self, prompt: int, completion: int = 0) -> None:
        self._service.metrics.count_tokens(prompt, completion)
        self._ledger.settle(self._reserved, prompt + completion)
        if self._key is not LOCAL:
            try:
                await asyncio.to_thread(self._ledger.write)
            except StorageError as error:  # the reply is sound, and the next write will include its tokens
                log.error("%s", error)
