"""A completion's steps in OpenAI's two forms: one object, or server-sent events."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any

from fastapi import Response
from fastapi.responses import StreamingResponse
from starlette.background import BackgroundTask

from steerscope.api import Model
from steerscope.core import Step
from steerscope.core.rows import Reply
from steerscope.server.completion import Completion
from steerscope.server.errors import ApiError
from steerscope.server.logprobs import Entry, LogprobAligner

Steps = AsyncGenerator[tuple[int, Step]]


async def whole_reply(completion: Completion, steps: Steps, model: Model) -> Response:
    async with aclosing(steps):
        async for _ in steps:
            pass

    def logprobs(reply: Reply) -> dict[str, Any]:
        aligner = LogprobAligner(model)
        return _logprobs([entry for step in reply.steps for entry in aligner.push(step)[1]])

    def render() -> Response:
        choices = [
            {
                "index": index,
                "message": {"role": "assistant", "content": reply.text, "refusal": None},
                "logprobs": logprobs(reply) if completion.request.logprobs else None,
                "finish_reason": reply.finish,
            }
            for index, reply in enumerate(Reply(choice.steps) for choice in completion.choices)
        ]
        fields = {"choices": choices, "usage": completion.usage, **_record(completion)}
        return Response(
            json.dumps(_head(completion, "chat.completion") | fields), media_type="application/json"
        )

    return await asyncio.to_thread(render) if completion.request.logprobs else render()


async def streamed_reply(completion: Completion, steps: Steps, model: Model) -> Response:
    # Waiting for the first step lets a refusal, such as a full queue, have its own HTTP status.
    first = await anext(steps)
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    events = _events(completion, first, steps, model)

    async def close() -> None:  # Starlette only stops reading when a client leaves
        await steps.aclose()

    return StreamingResponse(events, 200, headers, "text/event-stream", BackgroundTask(close))


async def _events(
    completion: Completion, first: tuple[int, Step], steps: Steps, model: Model
) -> AsyncIterator[str]:
    head = _head(completion, "chat.completion.chunk")
    aligners = [LogprobAligner(model) for _ in completion.choices] if completion.request.logprobs else None

    def event(choices: list[dict[str, Any]], **fields: Any) -> str:
        return f"data: {json.dumps(head | {'choices': choices} | fields)}\n\n"

    def delta(index: int, step: Step) -> dict[str, Any]:
        text, entries = aligners[index].push(step) if aligners else (step.text, None)
        choice = {
            "index": index,
            "delta": {"content": text},
            "logprobs": None if entries is None else _logprobs(entries),
            "finish_reason": step.finish,
        }
        if step.readings:
            choice["steerscope"] = {
                "id": step.token,
                "token": model.label(step.token),
                "readings": step.readings,
            }
        return choice

    item, unfinished = first, len(completion.choices)
    async with aclosing(steps):
        for index in range(unfinished):
            opening = {"role": "assistant", "content": ""}
            yield event([{"index": index, "delta": opening, "logprobs": None, "finish_reason": None}])
        try:
            while unfinished := unfinished - (item[1].finish is not None):
                yield event([delta(*item)])
                item = await anext(steps)
            await anext(steps, None)  # the bill is written before the end is acknowledged
        except Exception as error:
            yield f"data: {ApiError.of(error).body}\n\n"
            return
    if completion.request.stream_options.include_usage:
        yield event([delta(*item)])
        yield event([], usage=completion.usage, **_record(completion))
    else:
        yield event([delta(*item)], **_record(completion))
    yield "data: [DONE]\n\n"


def _head(completion: Completion, kind: str) -> dict[str, Any]:
    identifier = f"chatcmpl-{secrets.token_hex(12)}"
    return {"id": identifier, "object": kind, "created": int(time.time()), "model": completion.prepared.name}


def _record(completion: Completion) -> dict[str, Any]:
    return {"steerscope": completion.record.model_dump(mode="json")}


def _logprobs(entries: list[Entry]) -> dict[str, Any]:
    return {"content": entries, "refusal": None}
