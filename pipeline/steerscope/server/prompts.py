"""A request's prompt as token ids, within a limit."""

import json
from collections.abc import Mapping
from typing import Any

from steerscope.api import Model
from steerscope.server.errors import ApiError
from steerscope.server.settings import MAX_CHARACTERS_PER_TOKEN


def encode_within(
    limit: int,
    field: str,
    model: Model,
    prompt: str | list[dict[str, str]],
    options: Mapping[str, Any],
    raw: bool = False,
) -> list[int]:
    """`field` is where the request holds the prompt. `options` are for the chat template."""
    texts = [prompt] if isinstance(prompt, str) else [m["content"] + m.get("name", "") for m in prompt]
    characters = sum(map(len, texts)) + (len(json.dumps(options, ensure_ascii=False)) if options else 0)
    if characters > MAX_CHARACTERS_PER_TOKEN * (limit + 1):  # too long to be worth tokenising
        raise too_long(field, f"{characters} characters", limit)
    if len(ids := model.encode(prompt, raw, template_options=options or None)) > limit:
        raise too_long(field, f"{len(ids)} tokens", limit)
    return ids


def too_long(field: str, size: str, limit: int) -> ApiError:
    message = f"`{field}` has {size}, and the limit is {limit} tokens. Shorten it."
    return ApiError(400, "context_length_exceeded", message, field)
