"""Requests to one Steerscope server, and to no other host."""

import asyncio
import json
import random
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, TypeVar

import aiohttp

from steerscope.errors import SteerscopeError
from steerscope.protocol import Capabilities, Condition, ModelCard

T = TypeVar("T")


class RefusedError(SteerscopeError):
    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Connection:
    url: str
    timeout: float
    """Seconds for one request, with any waiting that the server asks for."""
    key: str | None = field(default=None, repr=False)

    async def capabilities(self) -> Capabilities:
        try:
            return Capabilities.model_validate_json(await self._request("GET", "/v1/capabilities"))
        except SteerscopeError:
            raise
        except ValueError as error:
            raise SteerscopeError(f"{self.url} answers, but not as a Steerscope server does.") from error

    async def register(self, condition: Condition) -> str:
        return ModelCard.model_validate_json(
            await self._request("POST", "/v1/models", condition.model_dump_json())
        ).id

    async def chat(self, request: dict[str, Any]) -> dict[str, Any]:
        return json.loads(await self._request("POST", "/v1/chat/completions", json.dumps(request)))

    async def capture(self, capture_id: str) -> bytes:
        return await self._request("GET", f"/v1/captures/{capture_id}")

    async def _request(self, method: str, path: str, body: str | None = None) -> bytes:
        headers = {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {self.key}"} if self.key else {}
        )
        try:
            # A session for each request, because EDSL runs each job in an event loop of its own.
            async with (
                asyncio.timeout(self.timeout),
                aiohttp.ClientSession(
                    headers=headers, timeout=aiohttp.ClientTimeout(sock_connect=30)
                ) as session,
            ):
                while True:
                    async with session.request(
                        method, self.url + path, data=body, allow_redirects=False
                    ) as reply:
                        content = await reply.read()
                    if reply.status == HTTPStatus.OK:
                        return content
                    wait = reply.headers.get("Retry-After", "")
                    if not wait.isdigit():
                        raise self._refusal(reply.status, content)
                    await asyncio.sleep(int(wait) + random.random())  # so that they do not all return at once
        except aiohttp.ClientError as error:
            raise SteerscopeError(
                f"No answer from {self.url} ({error}). Is `steerscope serve` running?"
            ) from error
        except TimeoutError as error:
            raise SteerscopeError(
                f"{self.url} took over {self.timeout:g} s. Pass a longer timeout."
            ) from error

    def _refusal(self, status: int, content: bytes) -> RefusedError:
        try:
            error = json.loads(content)["error"]
            return RefusedError(f"The server refused ({status}): {error['message']}", error["code"])
        except (ValueError, KeyError, TypeError):
            return RefusedError(
                f"{self.url} answered with status {status}, and not as a Steerscope server does."
            )


def wait_for(request: Coroutine[Any, Any, T]) -> T:
    """On a thread of its own, because a notebook's thread already has an event loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, request).result()
