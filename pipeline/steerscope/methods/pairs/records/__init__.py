"""The one reader of the files that people keep pairs and prompts in: CSV, TSV, JSON, JSON Lines and xlsx."""

import re
from collections.abc import Iterator
from pathlib import Path

from steerscope.core.files import check_size
from steerscope.errors import SteerscopeError
from steerscope.methods.pairs.records.delimited import delimited_records
from steerscope.methods.pairs.records.json_values import is_json, json_records
from steerscope.methods.pairs.records.schema import FileRecord, Schema
from steerscope.methods.pairs.records.workbook import workbook_records

__all__ = ["FileRecord", "Schema", "read_records"]


def read_records(path: Path, schema: Schema) -> Iterator[FileRecord]:
    """The suffix gives the format. Under any other suffix, the text does."""
    check_size(path, schema.max_bytes)
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return workbook_records(path, schema)
    text = _read_text(path)
    if not text.strip():
        raise SteerscopeError(f"There are no {schema.name}: the file is empty.")
    is_table = suffix in (".csv", ".tsv")
    if suffix in (".json", ".jsonl") or (not is_table and is_json(text, schema)):
        return json_records(text, schema)
    return delimited_records(text, schema, is_table)


def _read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise SteerscopeError(
            f'This is not UTF-8 text (see byte {error.start}). Save it as "CSV UTF-8", as UTF-8 text or '
            "JSON, or as .xlsx."
        ) from None
    # Files are often copied from a chat, with the code fence around them.
    fenced = re.fullmatch(r"```\w*\n(.*)\n```", text.strip(), re.DOTALL)
    return fenced[1] if fenced else text
