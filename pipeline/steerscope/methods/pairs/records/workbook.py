"""Excel workbooks, through openpyxl, which is imported on use because it is slow to import."""

import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from steerscope.errors import SteerscopeError
from steerscope.methods.pairs.records.schema import Cells, FileRecord, Schema, filled

MAX_CELL_CHARACTERS = 32_767
MAX_ROWS = 2**20
MAX_CELLS = 2**24

# What XML cannot hold, and an underscore that would be read as the start of an escape.
_NEEDS_ESCAPE = re.compile(r"[\x01-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


@dataclass(frozen=True)
class _NotText:
    """A date, an error or a formatted number. What was typed is lost, so it is refused if it is used."""

    value: Any
    coordinate: str

    def __str__(self) -> str:
        return f"{self.value} in {self.coordinate} (format the cell as Text and retype it)"


def workbook_records(path: Path, schema: Schema) -> Iterator[FileRecord]:
    """From the one visible sheet that has a header or, for bare values, the one that has anything."""
    sheets = _read_sheets(path, schema.max_bytes)
    if not sheets:
        raise SteerscopeError(f"There are no {schema.name}: the workbook is empty.")
    headers = {name: header for name, rows in sheets.items() if (header := schema.find_header(rows))}
    name, *others = headers or sheets
    rows = sheets[name]
    if not headers and (others or not schema.takes_bare_values or any(filled(row)[1:] for row in rows)):
        raise schema.no_header(", ".join(map(str, next(row for row in rows if filled(row)))))
    if others:
        raise SteerscopeError(f"The sheets {name!r} and {others[0]!r} both hold {schema.name}. Keep one.")
    if headers:
        return schema.table_records(headers[name], rows, "Name every column.")
    return (schema.bare_record(f"Row {n}", cell) for n, row in enumerate(rows, 1) for cell in filled(row))


def write_workbook(path: Path, rows: Iterable[Sequence[str]]) -> None:
    from openpyxl import Workbook

    book = Workbook()
    for number, row in enumerate(rows, 1):
        for column, text in enumerate(row, 1):
            escaped = _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
            if len(escaped) > MAX_CELL_CHARACTERS:  # openpyxl would cut it short
                raise SteerscopeError(
                    f"A text has {len(escaped):,} characters, and a cell holds {MAX_CELL_CHARACTERS:,}. "
                    "Save it as JSON."
                )
            cell = book.active.cell(number, column, escaped)
            cell.data_type, cell.number_format = "s", "@"  # not a formula, even after it is edited
    book.save(path)


def _read_sheets(path: Path, max_bytes: int) -> dict[str, list[Cells]]:
    from openpyxl import load_workbook

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles and drawings
        try:
            if (size := sum(part.file_size for part in zipfile.ZipFile(file).infolist())) > max_bytes:
                raise SteerscopeError(f"Unpacked it has {size:,} bytes, and the limit is {max_bytes:,}.")
            book = load_workbook(file, read_only=True, data_only=True)
            sheets = {sheet.title: _rows(sheet) for sheet in book if sheet.sheet_state == "visible"}
        except SteerscopeError:
            raise
        except Exception as error:  # openpyxl passes on whatever zip, XML or its own checks raise
            raise SteerscopeError(
                f"This is not a whole .xlsx workbook, or it has a password ({error}). Save it again."
            ) from error
    return {name: rows for name, rows in sheets.items() if any(map(filled, rows))}


def _rows(sheet: Any) -> list[Cells]:
    sheet.reset_dimensions()  # some writers state a size that leaves rows out
    rows: list[Cells] = []
    cells = 0
    for row in islice(sheet.iter_rows(), MAX_ROWS):
        if (cells := cells + len(row)) > MAX_CELLS:
            raise SteerscopeError(f"The sheet {sheet.title!r} spans more than {MAX_CELLS:,} cells.")
        rows.append([_shown(cell) for cell in row])
    return rows


def _shown(cell: Any) -> str | _NotText:
    from openpyxl.utils.escape import unescape

    if cell.value is None:
        return ""
    if cell.data_type == "s":
        return unescape(cell.value)
    if cell.data_type == "b":
        return str(cell.value).upper()
    if cell.data_type == "n" and cell.number_format in ("General", "@"):
        return f"{cell.value:.15g}"
    return _NotText(cell.value, cell.coordinate)
