"""The HTTP API. Routes that only touch the store are plain functions, which FastAPI runs in threads."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST

from steerscope.protocol import (
    AnalysisReply,
    Capabilities,
    CaptureReference,
    Condition,
    Deleted,
    Listing,
    ModelCard,
    Usage,
)
from steerscope.server.accounts import Artifacts
from steerscope.server.analysis import Analysis, Plan
from steerscope.server.analysis_requests import AnalysisRequest, LensRequest, ReadRequest, TraceRequest
from steerscope.server.bodies import BoundedRoute
from steerscope.server.chat_request import ChatRequest
from steerscope.server.completion import Completion
from steerscope.server.errors import ApiError
from steerscope.server.keys import LOCAL, Key
from steerscope.server.replies import streamed_reply, whole_reply
from steerscope.server.service import Service
from steerscope.server.store import LEAST_ROOM_BYTES, StorageError

QUICK_BODY_BYTES = 4096
_STARTED = int(time.time())


async def _service(request: Request) -> Service:
    return request.app.state.service


async def _key(request: Request) -> Key:
    return request.scope["key"]


Served = Annotated[Service, Depends(_service)]
Caller = Annotated[Key, Depends(_key)]


async def _artifacts(service: Served, key: Caller) -> Artifacts:
    return service.accounts.artifacts(key)


Owned = Annotated[Artifacts, Depends(_artifacts)]

# The gate has checked the key already. This tells the OpenAPI page to ask for one.
router = APIRouter(route_class=BoundedRoute, dependencies=[Depends(HTTPBearer(auto_error=False))])


@router.post("/v1/chat/completions")
async def create_chat_completion(body: ChatRequest, request: Request) -> Response:
    """As OpenAI's, with a `steerscope` field that records how the reply came about."""
    service, key = await _service(request), await _key(request)  # the busy route skips Depends
    # Handing work to a thread costs more than preparing a short prompt from a folder does.
    quick = service.store.folder and len(await request.body()) <= QUICK_BODY_BYTES
    quick = quick and not (body.intervention.edits or body.readers)
    prepare = partial(Completion, service, body, key)
    completion = prepare() if quick else await asyncio.to_thread(prepare)
    reply = streamed_reply if body.stream else whole_reply
    return await reply(completion, completion.steps(partial(_client_left, request)), service.model)


@router.post("/v1/read", response_model=AnalysisReply)
async def read(body: ReadRequest, request: Request) -> Response:
    """What probes, directions and autoencoder features read at each token of a prompt, as `Model.read`."""
    return await _analyse(Analysis.plan_read, body, request)


@router.post("/v1/lens", response_model=AnalysisReply)
async def lens(body: LensRequest, request: Request) -> Response:
    """Each level's guess at the next token, at any positions and with tracked tokens, as `Model.lens`."""
    return await _analyse(Analysis.plan_lens, body, request)


@router.post("/v1/trace", response_model=AnalysisReply)
async def trace(body: TraceRequest, request: Request) -> Response:
    """The layers × positions map of activation patching, as `Model.trace`."""
    return await _analyse(Analysis.plan_trace, body, request)


@router.get("/v1/models")
def list_models(service: Served, artifacts: Owned, key: Caller) -> Listing[ModelCard]:
    """The unsteered model under both of its names, then the conditions that your key has registered."""
    names = service.conditions.unsteered_names + ([] if key is LOCAL else service.conditions.names(artifacts))
    return Listing(data=[ModelCard(id=name, created=_STARTED) for name in names])


@router.post("/v1/models")
def register_condition(condition: Condition, service: Served, artifacts: Owned, key: Caller) -> ModelCard:
    """Gives a model name to a condition. Repeating it is harmless."""
    return ModelCard(
        id=service.conditions.register(condition, artifacts, key.storage_quota), created=_STARTED
    )


@router.get("/v1/models/{name:path}")
def retrieve_model(name: str, service: Served, artifacts: Owned) -> ModelCard:
    return ModelCard(id=name, created=_STARTED, condition=service.conditions.find(name, artifacts).condition)


@router.delete("/v1/models/{name:path}")
def delete_model(name: str, service: Served, artifacts: Owned) -> Deleted:
    if name in service.conditions.unsteered_names:
        raise ApiError(400, "invalid_value", "The unsteered model cannot be deleted.")
    if not artifacts.delete("models", name):
        raise service.conditions.not_found(name)
    return Deleted(id=name, object="model")


@router.get("/v1/captures")
def list_captures(artifacts: Owned, key: Caller) -> Listing[CaptureReference]:
    """Needs a server with keys."""
    if key is LOCAL:
        raise ApiError(
            403,
            "keys_required",
            "Without API keys the server cannot tell whose a capture is, so it lists none. "
            "Keep the id in each reply, or serve with --keys.",
        )
    return Listing(
        data=[CaptureReference(id=name, bytes=size) for name, size in artifacts.sizes("captures").items()]
    )


@router.get("/v1/captures/{capture_id}", response_class=Response)
def download_capture(capture_id: str, artifacts: Owned) -> Response:
    """The safetensors file that `steerscope.Capture.load` reads."""
    if (data := artifacts.get("captures", capture_id)) is None:
        raise _no_capture(capture_id)
    return Response(data, media_type="application/octet-stream")


@router.head("/v1/captures/{capture_id}", response_class=Response)
def check_capture(capture_id: str, artifacts: Owned) -> Response:
    if (size := artifacts.size("captures", capture_id)) is None:
        raise _no_capture(capture_id)
    return Response(headers={"Content-Length": str(size)}, media_type="application/octet-stream")


@router.delete("/v1/captures/{capture_id}")
def delete_capture(capture_id: str, artifacts: Owned) -> Deleted:
    if not artifacts.delete("captures", capture_id):
        raise _no_capture(capture_id)
    return Deleted(id=capture_id, object="capture")


@router.get("/v1/capabilities")
async def capabilities(service: Served) -> Capabilities:
    return service.capabilities


@router.get("/v1/usage")
def usage(service: Served, artifacts: Owned, key: Caller) -> Usage:
    """What your key has spent and stores, beside its quotas."""
    return Usage(
        key=key.name,
        tokens=service.accounts.ledger(key).refresh(),
        token_quota=key.token_quota,
        bytes=artifacts.bytes_used(),
        storage_quota=key.storage_quota,
    )


@router.get("/health")
async def health(service: Served) -> dict[str, str]:
    """Needs no key."""
    if not service.batcher.healthy:
        raise ApiError(503, "unhealthy", "The model keeps failing.")
    try:
        await asyncio.to_thread(service.store.check_room, LEAST_ROOM_BYTES)
    except StorageError as error:
        raise ApiError(503, "unhealthy", f"The server cannot store artifacts: {error.cause}.") from None
    return {"status": "ok"}


@router.get("/metrics", response_class=Response)
async def metrics(service: Served) -> Response:
    return Response(service.metrics.render(), media_type=CONTENT_TYPE_LATEST)


async def _analyse(
    plan: Callable[[Analysis, Any], Plan], body: AnalysisRequest, request: Request
) -> Response:
    analysis = Analysis(await _service(request), body, await _key(request))
    planned = await asyncio.to_thread(plan, analysis, body)
    return Response(
        await analysis.run(planned, partial(_client_left, request)), media_type="application/json"
    )


async def _client_left(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


def _no_capture(capture_id: str) -> ApiError:
    return ApiError(404, "capture_not_found", f"You have no capture {capture_id!r} here.")
