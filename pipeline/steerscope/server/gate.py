"""What every request passes before its body is read: who is asking, from where, and with how much."""

import asyncio
import ipaddress
import re
import time
from functools import lru_cache

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from steerscope.errors import SteerscopeError
from steerscope.server.errors import CLIENT_LEFT, ApiError, log
from steerscope.server.keys import LOCAL, Key, KeyRing
from steerscope.server.metrics import Metrics
from steerscope.server.settings import MAX_BODY_BYTES

OPEN_PATHS = ("/health", "/docs", "/openapi.json")


class AccessGate:
    """Also counts and logs each request, by its route and its key's name: never a URL, header or body."""

    def __init__(self, app: ASGIApp, keys: KeyRing | None, metrics: Metrics) -> None:
        self._app, self._keys, self._metrics = app, keys, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status, key = time.perf_counter(), None, None

        async def send_and_note(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            key = scope["key"] = await self._identify(scope)
            await self._app(scope, _limited(scope, receive), send_and_note)
        except Exception as error:
            response = ApiError.of(error).response
            if status is None:
                await response(scope, receive, send_and_note)
        finally:
            route, seconds = getattr(scope.get("route"), "path", "-"), time.perf_counter() - started
            self._metrics.count_request(route, status or CLIENT_LEFT, seconds)
            log.info("%s %s %s %.3fs %s", scope["method"], route, status, seconds, key.name if key else "-")

    async def _identify(self, scope: Scope) -> Key | None:
        headers = Headers(scope=scope)
        if self._keys is None:
            _check_local(scope, headers)
            return LOCAL
        if scope["path"] in OPEN_PATHS:
            return None
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            raise ApiError(401, "missing_api_key", "Send your API key as `Authorization: Bearer KEY`.")
        try:
            key = await asyncio.to_thread(self._keys.find, secret.strip())
        except SteerscopeError as error:
            log.error("%s", error)
            raise ApiError(503, "server_error", "The server cannot read its keys.") from None
        if key is None or key.revoked:
            raise ApiError(401, "invalid_api_key", f"This API key is {'revoked' if key else 'not known'}.")
        return key


@lru_cache(maxsize=16)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _check_local(scope: Scope, headers: Headers) -> None:
    """A web page can reach loopback, but then Origin is its own or, after DNS rebinding, Host is."""
    host = headers.get("host", "")
    client = scope["client"][0] if scope.get("client") else "localhost"
    if not (is_loopback(re.sub(r":\d+$", "", host)) and is_loopback(client)):
        raise ApiError(403, "forbidden_host", "Without API keys, this server answers only on localhost.")
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        raise ApiError(403, "forbidden_origin", "Without API keys, other web pages may not use this server.")


def _limited(scope: Scope, receive: Receive) -> Receive:
    def check(size: int) -> None:
        if size > MAX_BODY_BYTES:
            raise ApiError(
                413, "body_too_large", f"The body is over the limit of {MAX_BODY_BYTES >> 20} MiB."
            )

    check(int(Headers(scope=scope).get("content-length", 0)))
    received = 0

    async def receive_within_limit() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        check(received)
        return message

    return receive_within_limit
