"""Asks an OpenAI-compatible endpoint that the user has named."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import httpx

from steerscope.errors import SteerscopeError

_AT_ONCE = 8
_SECONDS = 300


@dataclass(frozen=True)
class Endpoint:
    url: str
    """What comes before /chat/completions, such as http://127.0.0.1:8000/v1."""
    model: str | None = None
    """May be left out if the endpoint serves only one."""
    key_env: str | None = None
    """The environment variable that holds the key. No key is sent unless one is named."""

    def complete(self, chats: Sequence[Sequence[Mapping[str, str]]], max_tokens: int) -> list[str | None]:
        """The greedy reply to each conversation, or None where it was cut off."""
        try:
            with httpx.Client(base_url=self.url, headers=self._headers(), timeout=_SECONDS) as client:
                model = self.model or _only_model(client)
                pool = ThreadPoolExecutor(_AT_ONCE)
                try:
                    return list(pool.map(partial(_ask, client, model, max_tokens), chats))
                finally:
                    pool.shutdown(cancel_futures=True)
        except httpx.HTTPStatusError as error:
            status, body = error.response.status_code, error.response.text[:300]
            raise SteerscopeError(f"{self.url} answered {status}: {body}") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise SteerscopeError(f"{self.url} could not be reached: {error}") from None
        except (LookupError, TypeError, ValueError):
            raise SteerscopeError(
                f"{self.url} does not answer as OpenAI's API does. Such an address usually ends in /v1."
            ) from None

    def _headers(self) -> dict[str, str]:
        if self.key_env is None:
            return {}
        if not (key := os.environ.get(self.key_env, "").strip()):
            raise SteerscopeError(
                f"The environment variable that should hold the key for {self.url} is empty."
            )
        return {"Authorization": f"Bearer {key}"}


def _only_model(client: httpx.Client) -> str:
    names = [model["id"] for model in client.get("models").raise_for_status().json()["data"]]
    if len(names) != 1:
        raise SteerscopeError(f"The endpoint serves {len(names)} models. Name the one to use.")
    return names[0]


def _ask(client: httpx.Client, model: str, max_tokens: int, chat: Sequence[Any]) -> str | None:
    request = {"model": model, "messages": chat, "temperature": 0, "max_tokens": max_tokens}
    choice = client.post("chat/completions", json=request).raise_for_status().json()["choices"][0]
    return None if choice.get("finish_reason") == "length" else choice["message"]["content"] or ""
