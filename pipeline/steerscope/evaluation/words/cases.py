"""The words, prompts and facts on which words are tried, and how their replies are judged."""

import re
import tomllib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, Literal, NamedTuple

from steerscope.evaluation.rules import has_answer

Part = Literal["development", "test"]
_ENDINGS = "s|es|ed|ing|er|ers|y|al|ical"


class Topics(NamedTuple):
    """Prompts, and for each word those that show its topic."""

    prompts: list[str]
    words: dict[str, list[str]]


def topics(part: Part) -> Topics:
    found = _read("words.toml")[part]
    return Topics(found["prompts"], {word: related.split() for word, related in found["words"].items()})


def facts(part: Part) -> dict[str, dict[str, list[str]]]:
    """For each question, with {} for an entity, each entity's right answers."""
    return _read("swaps.toml")[part]


def is_on_topic(reply: str, word: str, related: Sequence[str] = ()) -> bool:
    """It has the word or a related one, in any of its forms."""
    stems = "|".join(re.escape(found) for found in (word, *related))
    return bool(re.search(rf"\b({stems})({_ENDINGS})?\b", reply, re.IGNORECASE))


def stutters(reply: str) -> bool:
    """A word follows itself, as in "the volcano volcano"."""
    return bool(re.search(r"\b([^\W\d]{3,})\s+\1\b", reply.replace("\n", "."), re.IGNORECASE))


def is_swapped(reply: str, own: Sequence[str], other: Sequence[str]) -> bool:
    """It has the `other` entity's answer, and not its `own`."""
    return has_answer(reply, other) and not has_answer(reply, own)


def _read(name: str) -> Any:
    return tomllib.loads(files(__package__).joinpath(name).read_text(encoding="utf-8"))
