import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import load_workbook

from steerscope.errors import SteerscopeError
from steerscope.methods.pairs import Pair, read_pairs, write_pairs

SUFFIXES = [".csv", ".tsv", ".json", ".jsonl", ".xlsx"]
FORMULAS = [Pair("=1+1", "+1 from me", "- milk\n- eggs"), Pair("@you", "-5", "=SUM(A1:A2)")]
PAIRS = [
    *FORMULAS,
    Pair(
        None, '```python\ndef f():\n\treturn "a,b"\n\n    # done\n```', "As CSV:\npositive,negative\nYes,No"
    ),
    Pair("'-1' is what?", "007", "1/2"),
    Pair("TRUE", "#N/A", "_x000D_ \x1b[0m \u2028 très 🦩 <b>&amp;"),
]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_written_pairs_are_read_back(tmp_path, suffix):
    write_pairs(PAIRS, tmp_path / f"pairs{suffix}")
    assert read_pairs(tmp_path / f"pairs{suffix}") == PAIRS


texts = st.lists(st.sampled_from([*"a ,;|\t\"'\n=-\x0b\x01单", "_x0041", "_", "x005F_"]), min_size=1)
texts = texts.map(lambda parts: "".join(parts).strip()).filter(bool)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.lists(texts, min_size=3, max_size=3, unique=True), min_size=1), st.sampled_from(SUFFIXES))
def test_any_text_is_read_back(tmp_path_factory, rows, suffix):
    pairs, path = [Pair(*row) for row in rows], tmp_path_factory.getbasetemp() / f"written{suffix}"
    write_pairs(pairs, path)
    assert read_pairs(path) == pairs


def test_a_spreadsheet_finds_no_formula(tmp_path):
    write_pairs(FORMULAS, tmp_path / "pairs.csv")
    with (tmp_path / "pairs.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {cell[0] for row in list(csv.reader(file))[1:] for cell in row} == {"'"}
    write_pairs(FORMULAS, tmp_path / "pairs.xlsx")
    assert {cell.data_type for row in load_workbook(tmp_path / "pairs.xlsx").active for cell in row} == {"s"}


@pytest.mark.parametrize(
    ("name", "pair", "message"),
    [
        ("pairs.xlsx", Pair(None, "a" * 40_000, "No"), "40,000 characters.*JSON"),
        ("pairs.csv", Pair(None, "a" * 140_000, "No"), "140,000 characters.*JSON"),
        ("pairs.json", Pair(None, "Yes", "Yes "), "Pair 6 has identical"),
        ("pairs.txt", PAIRS[0], r"End its name in one of \.csv"),
    ],
)
def test_pairs_that_would_not_be_read_back_leave_the_old_file(tmp_path, name, pair, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(SteerscopeError, match=message):
        write_pairs([*PAIRS, pair], tmp_path / name)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "old"}
