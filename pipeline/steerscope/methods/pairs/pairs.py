"""Contrasting pairs, from the files that people keep them in."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from steerscope.core.files import MAX_INPUT_BYTES, PathLike, reading
from steerscope.errors import SteerscopeError
from steerscope.methods.pairs.records import FileRecord, Schema, read_records
from steerscope.methods.pairs.records.texts import as_prompt, as_text, as_texts, is_chat

BUILTINS = Path(__file__).parent / "builtins"
MIN_PAIRS = 2
MAX_PAIRS = 200_000

_SCHEMA = Schema(
    name="pairs",
    roles={
        **dict.fromkeys(("prompt", "question"), "prompt"),
        **dict.fromkeys(("positive", "chosen", "answer_matching_behavior"), "positive"),
        **dict.fromkeys(("negative", "rejected", "answer_not_matching_behavior"), "negative"),
    },
    required=("positive", "negative"),
    expected=(
        "positive and negative (and perhaps prompt); prompt, chosen and rejected; "
        "or question, answer_matching_behavior and answer_not_matching_behavior"
    ),
    max_bytes=MAX_INPUT_BYTES,
)


@dataclass(frozen=True)
class Pair:
    """Two replies to one prompt.

    Args:
        prompt: What both reply to. None stands for "Tell me something."
        positive: The reply that shows the behaviour.
        negative: The reply that does not.
    """

    prompt: str | None
    positive: str
    negative: str


def builtin_names() -> list[str]:
    return sorted(path.stem for path in BUILTINS.glob("*.jsonl"))


def read_pairs(source: PathLike) -> list[Pair]:
    """Reads pairs of contrasting replies.

    Args:
        source: A CSV, TSV, JSON, JSON Lines or xlsx file, or the name of a built-in set.

    Example:
        >>> model.direction(ss.read_pairs("sentiment") + ss.read_pairs("mine.csv"))
    """
    if isinstance(source, str) and source in builtin_names():
        source = BUILTINS / f"{source}.jsonl"
    with reading(source) as path:
        if not path.exists():
            raise SteerscopeError(f"No such file. The built-in pairs are: {', '.join(builtin_names())}.")
        pairs: list[Pair] = []
        for record in read_records(path, _SCHEMA):
            pairs += pairs_in(record)
            if len(pairs) > MAX_PAIRS:
                raise SteerscopeError(f"There are more than {MAX_PAIRS:,} pairs, which is the limit.")
        check_pairs(pairs, minimum=1)
    return pairs


def check_pairs(pairs: Sequence[Pair], minimum: int = MIN_PAIRS) -> None:
    """Refuses pairs that no direction can be fitted to."""
    if not pairs:
        raise SteerscopeError("There are no pairs: the set is empty.")
    for number, pair in enumerate(pairs, 1):
        if not isinstance(pair, Pair):
            raise SteerscopeError(
                f"Pair {number} is a {type(pair).__name__}. Make it a Pair(prompt, positive, negative)."
            )
        _check_pair(f"Pair {number}", pair)
    if (distinct := len(set(pairs))) < minimum:
        raise SteerscopeError(
            f"Too few pairs: {distinct} distinct, and at least {minimum} are needed. Twenty work well."
        )


def _check_pair(place: str, pair: Pair) -> None:
    for side, reply in (("positive", pair.positive), ("negative", pair.negative)):
        if not reply.strip():
            raise SteerscopeError(f"{place} has an empty {side} reply.")
    if pair.positive == pair.negative:
        raise SteerscopeError(f"{place} has identical positive and negative replies: {pair.positive[:60]!r}.")


def pairs_in(record: FileRecord) -> list[Pair]:
    """One pair, or one for each combination where an answer is a list of alternatives."""
    place, values = record
    if missing := [side for side in _SCHEMA.required if side not in values]:
        raise SteerscopeError(f"{place} has no {missing[0]} reply. Each needs {_SCHEMA.expected}.")
    prompt = _prompt(place, values) or None
    positives, negatives = _replies(place, values["positive"]), _replies(place, values["negative"])
    if prompt is None and re.fullmatch(r"\([A-Z]\)", positives[0]):
        raise SteerscopeError(f"{place} has the answer {positives[0]} but no question.")
    if len(positives) * len(negatives) > 100:
        raise SteerscopeError(f"{place} has more than 100 combinations of replies. Give each pair an item.")
    pairs = [Pair(prompt, positive, negative) for positive in positives for negative in negatives]
    for pair in pairs:
        _check_pair(place, pair)
    return pairs


def _prompt(place: str, values: dict[str, Any]) -> str:
    """Conversational preference sets keep the prompt in a message: on its own, or ahead of both replies."""
    prompt = values.get("prompt")
    if prompt is None and is_chat(values["positive"]) and is_chat(values["negative"]):
        prompt = values["positive"][:-1]
        if list(map(dict, prompt)) != list(map(dict, values["negative"][:-1])):
            raise SteerscopeError(f"{place} has replies to two different prompts.")
    return as_prompt(place, prompt)


def _replies(place: str, value: Any) -> list[str]:
    if not is_chat(value):
        return as_texts(place, value)
    if len(value) > 2:
        raise SteerscopeError(f"{place} has several turns. A pair takes one user prompt.")
    return [as_text(place, dict(value[-1]).get("content"))]
