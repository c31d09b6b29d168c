"""A completion's steps in OpenAI's two forms: one object, or server-sent events."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing
from typing import Any

from fastapi import Response
from fastapi.responses import StreamingResponse
from starlette.background import BackgroundTask

from steerscope.model import Model, Step
from steerscope.server.completion import Completion
from steerscope.server.errors import ApiError

LEAST_LOGPROB = -9999.0  # OpenAI's stand-in for minus infinity

Steps = AsyncGenerator[tuple[int, Step]]


async def whole_reply(completion: Completion, steps: Steps, model: Model) -> Response:
    by_choice: list[list[Step]] = [[] for _ in completion.choices]
    async with aclosing(steps):
        async for index, step in steps:
            by_choice[index].append(step)

    def render() -> Response:
        choices = [
            {
                "index": index,
                "message": {"role": "assistant", "content": completion.choices[index].text, "refusal": None},
                "logprobs": _logprobs(own, model),
                "finish_reason": own[-1].finish,
            }
            for index, own in enumerate(by_choice)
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

    def event(choices: list[dict[str, Any]], **fields: Any) -> str:
        return f"data: {json.dumps(head | {'choices': choices} | fields)}\n\n"

    def delta(index: int, step: Step) -> dict[str, Any]:
        return {
            "index": index,
            "delta": {"content": step.text},
            "logprobs": _logprobs([step], model),
            "finish_reason": step.finish,
        }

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


def _logprobs(steps: Sequence[Step], model: Model) -> dict[str, Any] | None:
    def entry(token: int, logprob: float) -> dict[str, Any]:
        spelling = list(model.token_bytes(token))
        return {"token": model.label(token), "logprob": max(logprob, LEAST_LOGPROB), "bytes": spelling}

    if steps[0].logprob is None:
        return None
    content = [
        entry(step.token, step.logprob) | {"top_logprobs": [entry(*top) for top in step.top_logprobs]}
        for step in steps
        if step.logprob is not None and step.token not in model.end_ids
    ]
    return {"content": content, "refusal": None}
