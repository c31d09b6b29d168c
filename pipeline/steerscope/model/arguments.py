"""Reads the arguments of `Model`'s methods, so that a mistake is named before any work is done."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, SupportsIndex, cast

from steerscope.core import Intervention
from steerscope.core.rows import Row
from steerscope.errors import SteerscopeError
from steerscope.model.text import Prompt


def check_type(name: str, value: object, kind: type, expected: str) -> None:
    if not isinstance(value, kind):
        raise SteerscopeError(f"{name} must be {expected}, not {value!r:.80}.")


def check_whole(name: str, value: object) -> None:
    check_type(name, value, SupportsIndex, "a whole number")


def list_prompts(prompts: Any) -> tuple[list[Prompt], bool]:
    """The prompts as a list, and whether there was one on its own."""
    if isinstance(prompts, str):
        return [prompts], True
    if not isinstance(prompts, Iterable):
        raise SteerscopeError(f"Give a prompt as text or messages, or a list of prompts, not {prompts!r}.")
    listed: list[Any] = [prompts] if isinstance(prompts, Mapping) else list(prompts)
    return ([listed], True) if listed and isinstance(listed[0], Mapping) else (listed, False)


def list_rows(rows: Iterable[Row]) -> list[Row]:
    check_type("rows", rows, Iterable, "a list of ss.Row")
    listed = list(rows)
    for row in listed:
        check_type("Each row", row, Row, "an ss.Row, such as ss.Row(model.encode(prompt))")
    return listed


def one_for_each(intervention: Any, count: int) -> list[Intervention | None]:
    if isinstance(intervention, str) or not isinstance(intervention, Sequence):
        return [cast(Intervention | None, intervention)] * count  # `Model.check` refuses anything else
    if len(intervention) != count:
        raise SteerscopeError(f"There are {count} prompts but {len(intervention)} interventions.")
    return list(intervention)
