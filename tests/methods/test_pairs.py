import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steerscope.errors import SteerscopeError
from steerscope.methods.pairs import Pair, check_pairs, read_pairs

ROWS = [("Tea?", 'Oui, "très" bien; merci 🦩', "No,\nnever"), ("Rain?", "Lovely", "Grim")]
PAIRS = [Pair(*row) for row in ROWS]


def table(header=("prompt", "positive", "negative"), rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *rows])
    return text.getvalue()


def records(*keys):
    return [dict(zip(keys, row, strict=True)) for row in ROWS]


def message(role, content):
    return {"role": role, "content": content}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("pairs") / "pairs.txt"

    def read(content):
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read_pairs(path)

    return read


SHAPES = {
    "csv": table(),
    "tsv": table(delimiter="\t"),
    "semicolons, from a spreadsheet": "\ufeffsep=;\r\n" + table(delimiter=";") + ";;\r\n",
    "a title and typed headings": "My pairs,,\n\n" + table((" Prompt", "POSITIVE ", "Negative")),
    "other columns and order": table(("id", "negative", "positive", "prompt"), [(7, *r[::-1]) for r in ROWS]),
    "copied from a chat": "```csv\n" + table().replace("i, ", "i,\N{NO-BREAK SPACE}") + "```\n",
    "json": records("prompt", "positive", "negative"),
    "wrapped json": {"name": "mine", "pairs": records("prompt", "positive", "negative")},
    "preference lines": "\n\n".join(map(json.dumps, records("prompt", "chosen", "rejected"))),
    "multiple choice": records("question", "answer_matching_behavior", "answer_not_matching_behavior"),
    "conversations": [
        {
            "chosen": [message("user", prompt), message("assistant", chosen)],
            "rejected": [message("user", prompt), message("assistant", rejected)],
        }
        for prompt, chosen, rejected in ROWS
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_pairs(read, shape):
    assert read(SHAPES[shape]) == PAIRS


def test_prompts_are_optional(read):
    assert read("positive,negative\nYes,No") == read("prompt,positive,negative\n,Yes,No")
    assert read([{"positive": "Yes", "negative": "No"}]) == [Pair(None, "Yes", "No")]


def test_a_list_of_answers_gives_a_pair_for_each(read):
    item = {
        "question": "?",
        "answer_matching_behavior": " (A)",
        "answer_not_matching_behavior": ["(B)", " (C)"],
    }
    assert read([item]) == [Pair("?", "(A)", "(B)"), Pair("?", "(A)", "(C)")]


cells = st.text(st.sampled_from("ab ,;|\t\"'\né单"), min_size=1).map(str.strip).filter(bool)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.lists(cells, min_size=3, max_size=3, unique=True), min_size=1), st.sampled_from(",;\t"))
def test_any_text_survives_a_spreadsheet(read, rows, delimiter):
    assert read(table(rows=rows, delimiter=delimiter)) == [Pair(*row) for row in rows]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "file is empty"),
        ("positive,negative\n", "no pairs"),
        ("good,bad\nYes,No", "No header row.*good,bad"),
        ("positive,negative\nYes,No\nSame,Same", "Row 3 has identical"),
        ("positive,negative\nYes,", "Row 2 has an empty negative"),
        ("positive,negative\nYes, please,No", "Row 2 has 3 cells.*quotes"),
        ("positive,negative,\nYes, please,No", "Row 2 has 3 cells.*quotes"),
        ('positive,negative\nYes,"No\nGood,Bad\n', "Row 2 .*quote"),
        (
            "answer_matching_behavior,answer_not_matching_behavior\n(A),(B)",
            "Row 2 has the answer .* no question",
        ),
        ("positive,chosen,negative\nYes,Aye,No", "two fields for the positive"),
        ("positive,negative\nTrès,No".encode("cp1252"), "not UTF-8"),
        ('[{"positive": "Yes", "negative": NaN}]', "Item 1 has nan"),
        ('{"positive": "Yes", "negative": "No"}\n{"positive": "Yes"}', "Item 2 has no negative"),
        ('[{"positive": "Yes",\n', "not valid JSON.*line 2"),
        pytest.param("[" * 100_000, "nested too deeply", id="nesting"),
    ],
)
def test_a_bad_file_is_refused_with_the_place_and_cause(read, content, message):
    with pytest.raises(SteerscopeError, match=f"pairs.txt: .*{message}"):
        read(content)


def test_tuples_are_not_taken_for_pairs():
    with pytest.raises(SteerscopeError, match=r"Pair 1 is a tuple.*Pair\(prompt"):
        check_pairs([("Lovely", "Grim"), ("Good", "Bad")])


def test_repeating_a_pair_does_not_make_enough():
    with pytest.raises(SteerscopeError, match="Too few pairs: 1 distinct"):
        check_pairs([PAIRS[0]] * 20)
