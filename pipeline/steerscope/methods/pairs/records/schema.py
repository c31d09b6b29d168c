"""Which fields a kind of file has, and the records that every format is turned into."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from steerscope.errors import SteerscopeError

HEADER_SEARCH_ROWS = 50
TITLE_ROWS = 3

Cells = Sequence[Any]


class FileRecord(NamedTuple):
    place: str
    """Such as "Row 3", for messages."""
    values: dict[str, Any]
    """By role. A JSON object in a value is a tuple of its (name, value) fields."""


class Header(NamedTuple):
    number: int
    cells: Cells


@dataclass(frozen=True)
class Schema:
    name: str
    roles: Mapping[str, str]
    """From each accepted field name to what the field is for."""
    required: tuple[str, ...]
    expected: str
    """The accepted names, in words."""
    max_bytes: int

    @property
    def takes_bare_values(self) -> bool:
        """With one required field, a value needs no name: it may be a line, a cell or a JSON string."""
        return len(self.required) == 1

    def role(self, name: str) -> str | None:
        return self.roles.get(_plain(name))

    def record(self, place: str, fields: Iterable[tuple[str, Any]]) -> FileRecord:
        values: dict[str, Any] = {}
        for name, value in fields:
            if (role := self.role(name)) is None:
                continue
            if role in values and values[role] != value:
                raise SteerscopeError(f"{place} has two fields for the {role}; remove one, such as {name!r}.")
            values[role] = value
        return FileRecord(place, values)

    def bare_record(self, place: str, value: Any) -> FileRecord:
        return FileRecord(place, {self.required[0]: value})

    def find_header(self, rows: Iterable[Cells]) -> Header | None:
        """The first row that names every required field."""
        start = ((n, row) for n, row in enumerate(islice(rows, HEADER_SEARCH_ROWS), 1) if filled(row))
        # One name is weak evidence: further down, "Question" is more likely a value than a header.
        for number, row in islice(start, 1 + TITLE_ROWS if self.takes_bare_values else None):
            if set(self.required) <= {self.role(name) for name in self._column_names(row)}:
                return Header(number, row)
        return None

    def table_records(self, header: Header, rows: Iterable[Cells], remedy: str) -> Iterator[FileRecord]:
        """`remedy` is for a row that is wider than the header."""
        names = self._column_names(header.cells)
        width = max(count for count, name in enumerate(names, 1) if name)
        for number, row in enumerate(rows, 1):
            if number <= header.number or not filled(row) or row == header.cells:
                continue
            if filled(row[width:]):
                raise SteerscopeError(
                    f"Row {number} has {len(row)} cells, but the header has {width}. {remedy}"
                )
            yield self.record(f"Row {number}", zip(names, [*row, *[""] * width], strict=False))

    def no_header(self, first_row: str) -> SteerscopeError:
        return SteerscopeError(f"No header row names {self.expected}. It starts: {first_row[:80]!r}.")

    def _column_names(self, row: Cells) -> list[str]:
        """A column may be named in the plural."""
        names = [_plain(str(cell)) for cell in row]
        return [name if self.role(name) else name.removesuffix("s") or name for name in names]


def filled(row: Cells) -> list[Any]:
    return [cell for cell in row if str(cell).strip()]


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower()).replace("behaviour", "behavior")
