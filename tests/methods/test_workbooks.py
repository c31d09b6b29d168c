import datetime
import zipfile

import pytest
from openpyxl import Workbook

from steerscope.errors import SteerscopeError
from steerscope.methods.pairs import Pair, read_pairs

HEADER = ["Prompt", "Positive", "Negative"]


@pytest.fixture
def read(tmp_path):
    def read(**sheets):
        book = Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "pairs.xlsx")
        return read_pairs(tmp_path / "pairs.xlsx")

    return read


def test_pairs_are_read_from_the_sheet_that_has_them(read):
    rows = [
        ["My pairs"],
        [],
        [*HEADER, "Added"],
        ["Tea?", "Oui,\ntrès bien", "No_x000D_\nnever", datetime.date(2024, 1, 2)],
        [None, 42, 0.5],
        ["Is it?", True, False],
    ]
    assert read(notes=[["Read me"]], pairs=rows) == [
        Pair("Tea?", "Oui,\ntrès bien", "No\r\nnever"),
        Pair(None, "42", "0.5"),
        Pair("Is it?", "TRUE", "FALSE"),
    ]


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({}, "workbook is empty"),
        ({"a": [["good", "bad"]]}, "No header row.*good, bad"),
        ({"a": [HEADER], "b": [HEADER]}, "sheets 'a' and 'b' both hold pairs"),
        ({"a": [HEADER, ["Half?", datetime.date(2024, 1, 2), "No"]]}, "Row 2 has 2024.* in B2 .*Text"),
        ({"a": [HEADER, ["A list?", "Yes", "#NAME?"]]}, r"Row 2 has #NAME\? in C2"),
        ({"a": [HEADER, ["Tea?", "Yes"]]}, "Row 2 has an empty negative"),
    ],
)
def test_a_bad_workbook_is_refused_with_the_place_and_cause(read, sheets, message):
    with pytest.raises(SteerscopeError, match=f"pairs.xlsx: .*{message}"):
        read(**sheets)


def test_a_file_that_is_no_workbook_says_so(tmp_path):
    (tmp_path / "pairs.xlsx").write_text("positive,negative\nYes,No")
    with pytest.raises(SteerscopeError, match=r"not a whole \.xlsx workbook"):
        read_pairs(tmp_path / "pairs.xlsx")


def test_a_small_file_that_unpacks_past_the_limit_is_refused_unread(tmp_path):
    path = tmp_path / "pairs.xlsx"
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/sharedStrings.xml", "w") as part,
    ):
        for _ in range(257):
            part.write(bytes(2**20))
    with pytest.raises(SteerscopeError, match="Unpacked it has 269,484,032 bytes"):
        read_pairs(path)
