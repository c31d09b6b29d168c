"""From a record's values to text: strings, whole numbers, lists of alternatives and chat messages."""

import re
from typing import Any

from steerscope.errors import SteerscopeError


def as_text(place: str, value: Any) -> str:
    if value is None or value == []:
        return ""
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise SteerscopeError(f"{place} has {str(value)[:80]} where text is expected.")
    text = str(value).replace("\N{NO-BREAK SPACE}", " ").strip()
    if re.search(r"[\0\ud800-\udfff]", text):
        raise SteerscopeError(f"{place} has a null or half of a character in {text[:60]!r}.")
    return text


def as_texts(place: str, value: Any) -> list[str]:
    return [as_text(place, one) for one in (value if value and isinstance(value, list) else [value])]


def as_prompt(place: str, value: Any) -> str:
    """Text, or a conversation of one user's message."""
    if not is_chat(value):
        return as_text(place, value)
    if [dict(message).get("role") for message in value] != ["user"]:
        raise SteerscopeError(f"{place} has several turns or a system message. It takes one user prompt.")
    return as_text(place, dict(value[0]).get("content"))


def is_chat(value: Any) -> bool:
    return bool(value) and isinstance(value, list) and all(isinstance(item, tuple) for item in value)
