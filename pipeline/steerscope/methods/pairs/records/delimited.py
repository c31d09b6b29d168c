"""CSV, TSV and plain lines."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from steerscope.errors import SteerscopeError
from steerscope.methods.pairs.records.schema import FileRecord, Header, Schema, filled

DELIMITERS = ",\t;|"
# The apostrophe stops a spreadsheet from running a cell. The space tells it from one that the text has.
FORMULA_GUARD = "'\N{NO-BREAK SPACE}"

_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_QUOTED_CELL_OR_LINE = re.compile(r'^"((?:[^"]|"")*+)"[,;\t ]*$|^(.*)$', re.MULTILINE)


def delimited_records(text: str, schema: Schema, is_table: bool) -> Iterator[FileRecord]:
    """`is_table` says that the file is called CSV or TSV. Any other may be plain lines."""
    delimiter, header = _find_header(text, schema)
    if header and schema.takes_bare_values and _is_prose(header, text, is_table):
        header = None
    if header and len(header.cells) > 1:
        remedy = f"Put quotes around text that contains {delimiter!r}, and name every column."
        return schema.table_records(header, _rows(text, delimiter), remedy)
    if not header and (not schema.takes_bare_values or (is_table and _has_columns(text))):
        raise schema.no_header(text.lstrip().partition("\n")[0])
    cells = _one_column(text) if is_table or header else text.split("\n")
    return (
        schema.bare_record(f"Row {number}", cell)
        for number, cell in enumerate(cells, 1)
        if not header or (number > header.number and [cell] != header.cells)
    )


def write_delimited(path: Path, rows: Iterable[Sequence[str]], delimiter: str) -> None:
    # Excel takes a file without the byte order mark for a legacy encoding.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_ALL)
        for row in rows:
            cells = [FORMULA_GUARD + cell if cell.startswith(_FORMULA_STARTS) else cell for cell in row]
            if (longest := max(map(len, cells))) > csv.field_size_limit():
                raise SteerscopeError(
                    f"A text has {longest:,} characters, and a cell holds {csv.field_size_limit():,}. "
                    "Save it as JSON."
                )
            writer.writerow(cells)


def _find_header(text: str, schema: Schema) -> tuple[str, Header | None]:
    """The delimiter is the one that reveals a header soonest."""
    found = {mark: header for mark in DELIMITERS if (header := schema.find_header(_first_rows(text, mark)))}
    delimiter = min(found, key=lambda mark: found[mark].number, default=",")
    return delimiter, found.get(delimiter)


def _first_rows(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text[: csv.field_size_limit()]), delimiter=delimiter, skipinitialspace=True)


def _is_prose(header: Header, text: str, is_table: bool) -> bool:
    """Among typed lines, a sentence such as "Question, anyone?" is no header."""
    is_first = not "".join(text.split("\n", header.number)[: header.number - 1]).strip()
    if is_first and all(re.fullmatch(r"[\w-]*", cell.strip()) for cell in header.cells):
        return False
    return not is_table or (len(header.cells) > 1 and any(f"{m} ".join(header.cells) in text for m in ",;"))


def _has_columns(text: str) -> bool:
    """Whether one delimiter splits every row. A comma in prose has a space after it."""
    without_prose = re.sub(r"[,;] +(?!\")|(?<=\d),(?=\d{3}\b)", " ", text)
    return any(
        all(len(filled(row)) > 1 for row in _first_rows(without_prose, mark) if filled(row))
        for mark in DELIMITERS
    )


def _one_column(text: str) -> Iterator[str]:
    """A spreadsheet quotes a cell with commas or line breaks, and a person who types the lines does not."""
    for match in _QUOTED_CELL_OR_LINE.finditer(text):
        cell = match[2] if match[1] is None else match[1].replace('""', '"')
        yield cell if cell.strip(DELIMITERS) else ""


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    number = 1
    try:
        for row in csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True):
            yield [cell.removeprefix(FORMULA_GUARD) for cell in row]
            number += 1
    except csv.Error as error:
        raise SteerscopeError(
            f"Row {number} cannot be read ({error}). A cell that starts with a quote must end with one, "
            "and have those inside it doubled."
        ) from None
