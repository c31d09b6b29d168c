import csv
import io
import json

import pytest
from openpyxl import Workbook

from steerscope.errors import SteerscopeError
from steerscope.methods.pairs import read_prompts

LINES = ["Well, how was it?", '"Hello," she said. Go on.', "[INST] Add 1,000; then stop", "Ça va 🦩"]
PROMPTS = [*LINES, "Two\nlines"]


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def workbook(rows):
    book, data = Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(data)
    return data.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_prompts(tmp_path / name)

    return read


COLUMN = [[prompt] for prompt in PROMPTS]
NUMBERED = [["id", "Prompt"], *enumerate(PROMPTS)]
FILES = {
    "column.csv": table([["prompt"], *COLUMN]),
    "headerless.csv": table(COLUMN),
    "titled.csv": table([["My list"], [], ["Questions"], *COLUMN]),
    "numbered.csv": table(NUMBERED),
    "semicolons.csv": "\ufeff" + table(NUMBERED, delimiter=";"),
    "tabs.txt": table(NUMBERED, delimiter="\t"),
    "pairs.csv": table([["prompt", "positive", "negative"], *([p, "Yes", "No"] for p in PROMPTS * 2)]),
    "strings.json": json.dumps(PROMPTS, indent=2),
    "json.txt": json.dumps(PROMPTS),
    "wrapped.json": json.dumps({"prompts": PROMPTS}),
    "objects.jsonl": "\n".join(json.dumps({"id": 1, "text": prompt}) for prompt in PROMPTS),
    "chats.jsonl": "\n".join(json.dumps({"messages": [{"role": "user", "content": p}]}) for p in PROMPTS),
    "column.xlsx": workbook(COLUMN),
    "numbered.xlsx": workbook([["My list"], [], *NUMBERED]),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_prompts(read, name):
    assert read(name, FILES[name]) == PROMPTS


@pytest.mark.parametrize("name", ["prompts.txt", "prompts.csv", "prompts"])
@pytest.mark.parametrize(
    "lines",
    [
        LINES,
        LINES[2:] + LINES[:2],
        [f"Hello, number {n}" for n in range(4)],
        ["Question, anyone?", *LINES],
        ["Text, if you can, my sister", *LINES],
        ["Say hello", "Define these: input, output", "Spell these, question, and answer", *LINES],
    ],
)
def test_typed_lines_are_kept_whole_without_blanks_or_repeats(read, name, lines):
    assert read(name, "\r\n".join([*lines, "", lines[0]])) == lines


def test_typed_lines_under_a_header_keep_their_commas(read):
    assert read("prompts.csv", "\n".join(["prompt", *LINES])) == LINES


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "One\nTwo\nTwo\nThree", "Too few prompts: 3"),
        (
            "a.csv",
            table([["id", "sentence"], *enumerate(PROMPTS)]),
            "No header row names prompt.*id,sentence",
        ),
        ("a.xlsx", workbook(enumerate(PROMPTS)), "No header row names prompt"),
        ("a.csv", "id,prompt\n1,Well, how was it?", "Row 2 has 3 cells"),
        ("a.json", '[{"sentence": "Hi"}]', "Item 1 has no prompt"),
        ("a.json", '[{"instruction": "Translate", "input": "Hi"}]', "two fields for the prompt"),
        ("a.txt", '["One", "Two",\n', "not valid JSON"),
        pytest.param("a.txt", "word\n" * 3_000_000, "limit is 10 MiB", id="large"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(read, name, content, message):
    with pytest.raises(SteerscopeError, match=f"{name}: .*{message}"):
        read(name, content)
