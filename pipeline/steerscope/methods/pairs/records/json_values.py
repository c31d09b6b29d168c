"""JSON and JSON Lines, both a run of values. Objects are tuples here, so no repeated key is lost."""

import json
import re
from collections.abc import Iterator
from typing import Any

from steerscope.errors import SteerscopeError
from steerscope.methods.pairs.records.schema import FileRecord, Schema


def is_json(text: str, schema: Schema) -> bool:
    """Where plain lines are allowed, one may open with a bracket, as "[INST] Hello" does."""
    opening = r'\s*(\[\s*)?(\{\s*"[^"\n]*"\s*:|(?<=[\[\s])"[^\n]*"\s*[,\]])'
    return text.lstrip().startswith(("[", "{")) and bool(
        not schema.takes_bare_values or re.match(opening, text)
    )


def json_records(text: str, schema: Schema) -> Iterator[FileRecord]:
    items = (item for value in _values(text, schema) for item in _items(value, schema))
    for number, item in enumerate(items, 1):
        if isinstance(item, tuple):
            yield schema.record(f"Item {number}", item)
        elif schema.takes_bare_values:
            yield schema.bare_record(f"Item {number}", item)
        else:
            raise SteerscopeError(f"Item {number} is not an object with the keys {schema.expected}.")


def _values(text: str, schema: Schema) -> Iterator[Any]:
    decoder, gap = json.JSONDecoder(object_pairs_hook=tuple), re.compile(r"\S")
    position = 0
    while start := gap.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except ValueError as error:
            raise SteerscopeError(f"This is not valid JSON: {error}.") from None
        except RecursionError:
            raise SteerscopeError(f"This JSON is nested too deeply to be a list of {schema.name}.") from None
        yield value


def _items(value: Any, schema: Schema) -> list[Any]:
    """An array's items, also where an object such as {"pairs": [...]} wraps it."""
    if isinstance(value, tuple) and not any(schema.role(name) for name, _ in value):
        arrays = [inner for _, inner in value if isinstance(inner, list)]
        return arrays[0] if len(arrays) == 1 else [value]
    return value if isinstance(value, list) else [value]
