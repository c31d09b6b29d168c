"""Bounds a body's objects as it is parsed, because validation describes every bad key before it refuses."""

import json
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute

from steerscope.server.errors import ApiError, shortened
from steerscope.server.settings import MAX_OBJECT_KEYS


class BoundedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_bounded(request: Request) -> Response:
            return await handle(_BoundedRequest(request.scope, request.receive))

        return handle_bounded


class _BoundedRequest(Request):
    async def json(self) -> Any:
        return json.loads(await self.body(), object_hook=_bounded)


def _bounded(fields: dict[str, Any]) -> dict[str, Any]:
    if len(fields) > MAX_OBJECT_KEYS:
        raise ApiError(
            400,
            "invalid_value",
            f"The object that starts with `{shortened(next(iter(fields)))}` has {len(fields):,} keys, "
            f"and no object may have more than {MAX_OBJECT_KEYS:,}.",
        )
    return fields
