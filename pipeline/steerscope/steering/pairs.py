"""Contrasting pairs, from the files that people keep them in.

Every shape becomes records with named fields first; one function then makes pairs of those.
"""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from steerscope.errors import SteerscopeError
from steerscope.steering.files import PathLike, check_size, reading

BUILTINS = Path(__file__).parent / "builtins"
MIN_PAIRS = 2
MAX_PAIRS = 200_000
HEADER_SEARCH_ROWS = 50

_IS_JSON = {".json": True, ".jsonl": True, ".csv": False, ".tsv": False}
_ROLES = {
    "prompt": "prompt",
    "question": "prompt",
    "positive": "positive",
    "chosen": "positive",
    "answer_matching_behavior": "positive",
    "negative": "negative",
    "rejected": "negative",
    "answer_not_matching_behavior": "negative",
}
_EXPECTED = (
    "positive and negative (and perhaps prompt); prompt, chosen and rejected; "
    "or question, answer_matching_behavior and answer_not_matching_behavior"
)

# Where it stands in the file, and its (name, value) fields.
Record = tuple[str, Iterable[tuple[str, Any]]]


@dataclass(frozen=True)
class Pair:
    """Two replies to one prompt: one that shows the behaviour, and one that does not."""

    prompt: str | None
    positive: str
    negative: str


def builtin_names() -> list[str]:
    return sorted(path.stem for path in BUILTINS.glob("*.jsonl"))


def read_pairs(source: PathLike) -> list[Pair]:
    """Reads a CSV, TSV, JSON or JSON Lines file, or a built-in set by its name."""
    if isinstance(source, str) and source in builtin_names():
        source = BUILTINS / f"{source}.jsonl"
    with reading(source) as path:
        if not path.exists():
            raise SteerscopeError(f"No such file. The built-in pairs are: {', '.join(builtin_names())}.")
        text = _read_text(path)
        is_json = _IS_JSON.get(path.suffix.lower(), text.lstrip().startswith(("[", "{")))
        pairs: list[Pair] = []
        for place, fields in _json_records(text) if is_json else _table_records(text):
            pairs += _pairs_in(place, fields)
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


def _read_text(path: Path) -> str:
    check_size(path)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise SteerscopeError(
            f'This is not UTF-8 text (see byte {error.start}). Save it as "CSV UTF-8" or as UTF-8 JSON.'
        ) from None
    if not text.strip():
        raise SteerscopeError("There are no pairs: the file is empty.")
    # Pairs are often copied from a chat, with the code fence around them.
    fenced = re.fullmatch(r"```\w*\n(.*)\n```", text.strip(), re.DOTALL)
    return fenced[1] if fenced else text


def _role(name: str) -> str | None:
    return _ROLES.get(re.sub(r"[\s_-]+", "_", name.strip().lower()).replace("behaviour", "behavior"))


def _table_records(text: str) -> Iterator[Record]:
    delimiter, header_number, header = _find_header(text)
    width = max(count for count, name in enumerate(header, 1) if name.strip())
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, row in enumerate(rows, 1):
            if number <= header_number or not "".join(row).strip() or row == header:
                continue
            if "".join(row[width:]).strip():
                raise SteerscopeError(
                    f"Row {number} has {len(row)} cells, but the header has {width}. "
                    f"Put quotes around text that contains {delimiter!r}, and name every column."
                )
            yield f"Row {number}", zip(header, row, strict=False)
    except csv.Error as error:
        raise SteerscopeError(
            f"Row {number + 1} cannot be read ({error}). A cell that starts with a quote must end with one, "
            "and have those inside it doubled."
        ) from None


def _find_header(text: str) -> tuple[str, int, list[str]]:
    """The header is the first row that names both replies, and the separator is the one that reveals it."""
    start = text[: csv.field_size_limit()]
    for delimiter in ",\t;|":
        rows = csv.reader(io.StringIO(start), delimiter=delimiter, skipinitialspace=True)
        for number, row in enumerate(islice(rows, HEADER_SEARCH_ROWS), 1):
            if {"positive", "negative"} <= set(map(_role, row)):
                return delimiter, number, row
    first_line = text.lstrip().partition("\n")[0]
    raise SteerscopeError(f"No header row names the columns {_EXPECTED}. It starts: {first_line[:80]!r}.")


def _json_records(text: str) -> Iterator[Record]:
    """A JSON array and JSON Lines are both a run of values."""
    decoder, gap = json.JSONDecoder(object_pairs_hook=tuple), re.compile(r"\S")
    position, number = 0, 0
    while start := gap.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except ValueError as error:
            raise SteerscopeError(f"This is not valid JSON: {error}.") from None
        except RecursionError:
            raise SteerscopeError("This JSON is nested too deeply to be a list of pairs.") from None
        for item in _items(value):
            number += 1
            if not isinstance(item, tuple):
                raise SteerscopeError(f"Item {number} is not an object with the keys {_EXPECTED}.")
            yield f"Item {number}", item


def _items(value: Any) -> list[Any]:
    """An array's items, also where an object such as {"pairs": [...]} wraps it. Objects are tuples here."""
    if isinstance(value, tuple) and not any(_role(name) for name, _ in value):
        arrays = [inner for _, inner in value if isinstance(inner, list)]
        return arrays[0] if len(arrays) == 1 else [value]
    return value if isinstance(value, list) else [value]


def _pairs_in(place: str, fields: Iterable[tuple[str, Any]]) -> list[Pair]:
    """One pair, or one for each combination where an answer is a list of alternatives."""
    values: dict[str, Any] = {}
    for name, value in fields:
        if (role := _role(name)) is None:
            continue
        if role in values and values[role] != value:
            raise SteerscopeError(f"{place} has two fields for the {role}; remove one, such as {name!r}.")
        values[role] = value
    if missing := [side for side in ("positive", "negative") if side not in values]:
        raise SteerscopeError(f"{place} has no {missing[0]} reply. Each needs {_EXPECTED}.")
    prompt = _prompt(place, values)
    positives, negatives = _replies(place, values["positive"]), _replies(place, values["negative"])
    if prompt is None and re.fullmatch(r"\([A-Z]\)", positives[0]):
        raise SteerscopeError(f"{place} has the answer {positives[0]} but no question.")
    if len(positives) * len(negatives) > 100:
        raise SteerscopeError(f"{place} has more than 100 combinations of replies. Give each pair an item.")
    pairs = [Pair(prompt, positive, negative) for positive in positives for negative in negatives]
    for pair in pairs:
        _check_pair(place, pair)
    return pairs


def _prompt(place: str, values: dict[str, Any]) -> str | None:
    """Conversational preference sets keep the prompt in a message: on its own, or ahead of both replies."""
    prompt: Any = values.get("prompt")
    if _is_chat(prompt):
        asked = prompt
    elif prompt is None and _is_chat(values["positive"]) and _is_chat(values["negative"]):
        asked = values["positive"][:-1]
        if list(map(dict, asked)) != list(map(dict, values["negative"][:-1])):
            raise SteerscopeError(f"{place} has replies to two different prompts.")
    else:
        return _text(place, prompt) or None
    if asked and [dict(message).get("role") for message in asked] != ["user"]:
        raise SteerscopeError(f"{place} has several turns or a system message. A pair takes one user prompt.")
    return _text(place, dict(asked[0]).get("content")) if asked else None


def _replies(place: str, value: Any) -> list[str]:
    if _is_chat(value):
        if len(value) > 2:
            raise SteerscopeError(f"{place} has several turns. A pair takes one user prompt.")
        return [_text(place, dict(value[-1]).get("content"))]
    return (
        [_text(place, one) for one in value] if value and isinstance(value, list) else [_text(place, value)]
    )


def _is_chat(value: Any) -> bool:
    return bool(value) and isinstance(value, list) and all(isinstance(item, tuple) for item in value)


def _text(place: str, value: Any) -> str:
    if value is None or value == []:
        return ""
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise SteerscopeError(f"{place} has {str(value)[:60]} where text is expected.")
    text = str(value).replace("\N{NO-BREAK SPACE}", " ").strip()
    if re.search(r"[\0\ud800-\udfff]", text):
        raise SteerscopeError(f"{place} has a null or half of a character in {text[:60]!r}.")
    return text
