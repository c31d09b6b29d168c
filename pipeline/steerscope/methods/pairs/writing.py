"""Saves pairs for people to read and edit."""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path

from steerscope.core.files import PathLike, replacing
from steerscope.errors import SteerscopeError
from steerscope.methods.pairs.pairs import Pair, check_pairs, pairs_in
from steerscope.methods.pairs.records import FileRecord
from steerscope.methods.pairs.records.delimited import write_delimited
from steerscope.methods.pairs.records.workbook import write_workbook


def write_pairs(pairs: Iterable[Pair], path: PathLike) -> None:
    """Writes a file that `read_pairs` reads back, whole or not at all.

    Args:
        pairs: Their text is trimmed as `read_pairs` trims it, and a spreadsheet never takes it for a formula.
        path: A .csv, .tsv, .json, .jsonl or .xlsx file.
    """
    check_pairs_name(path)
    listed = list(pairs)
    check_pairs(listed, minimum=1)
    records = (FileRecord(f"Pair {number}", asdict(pair)) for number, pair in enumerate(listed, 1))
    as_read = [pair for record in records for pair in pairs_in(record)]
    with replacing(path) as draft:
        _WRITERS[Path(path).suffix.lower()](draft, as_read)


def check_pairs_name(path: PathLike) -> None:
    if Path(path).suffix.lower() not in _WRITERS:
        raise SteerscopeError(f"Cannot write pairs to {path}. End its name in one of {', '.join(_WRITERS)}.")


def json_line(pair: Pair) -> str:
    return json.dumps(asdict(pair), ensure_ascii=False)


def _table(pairs: list[Pair]) -> list[tuple[str, str, str]]:
    return [("prompt", "positive", "negative"), *((p.prompt or "", p.positive, p.negative) for p in pairs)]


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", newline="\n")


_WRITERS: dict[str, Callable[[Path, list[Pair]], None]] = {
    ".csv": lambda path, pairs: write_delimited(path, _table(pairs), ","),
    ".tsv": lambda path, pairs: write_delimited(path, _table(pairs), "\t"),
    ".json": lambda path, pairs: _write_lines(path, ["[", ",\n".join(map(json_line, pairs)), "]"]),
    ".jsonl": lambda path, pairs: _write_lines(path, map(json_line, pairs)),
    ".xlsx": lambda path, pairs: write_workbook(path, _table(pairs)),
}
