"""The one application, whether uvicorn, Ray Serve or Modal runs it."""

import asyncio
import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from steerscope.api import Model
from steerscope.server.errors import ApiError
from steerscope.server.gate import AccessGate
from steerscope.server.keys import KeyRing
from steerscope.server.routes import router
from steerscope.server.service import Service
from steerscope.server.settings import Settings


def create_app(model: Model, settings: Settings) -> FastAPI:
    """The ASGI application. Without keys it answers only the machine itself, wherever it listens.

    Args:
        model: From `ss.load`, with a chat template.
        settings: Its storage, keys and optional files.
    """
    service = Service(model, settings)

    @asynccontextmanager
    async def decoding(_app: FastAPI) -> AsyncIterator[None]:
        # Otherwise every full collection walks all of torch and transformers, and stalls decoding.
        gc.freeze()
        service.batcher.start()
        yield  # the host finishes the replies in progress before it comes back here
        await asyncio.to_thread(service.batcher.stop)
        gc.unfreeze()

    app = FastAPI(
        title="Steerscope",
        summary="OpenAI's chat API, with steering, capture, readings, the lens and patching.",
        version=service.versions["steerscope"],
        lifespan=decoding,
        redoc_url=None,
        telemetry={"tracing": False, "logs": False},  # they would record query strings and error messages
        exception_handlers={HTTPException: _refuse, RequestValidationError: _refuse},
    )
    app.state.service = service
    app.include_router(router)
    app.add_middleware(
        AccessGate, keys=KeyRing(settings.keys) if settings.keys else None, metrics=service.metrics
    )
    return app


async def _refuse(_request: Request, error: Exception) -> Response:
    """For the errors that FastAPI would answer in its own shape. The gate answers all others."""
    return ApiError.of(error).response
