"""Human prose and code, read from the Python that is running, or from the user's own text."""

import inspect
import re
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from pydoc_data.topics import topics

from steerscope.core.files import reading
from steerscope.errors import SteerscopeError

PASSAGE_CHARACTERS = 800
MIN_PASSAGES = 5
MAX_TEXT_BYTES = 50_000_000
MODULES = ("argparse", "calendar", "difflib", "fractions", "heapq", "random", "shutil", "statistics")


def read_calibration_text(path: str | Path) -> str:
    """The UTF-8 text at `path`, if it is of a size that can serve as calibration data."""
    with reading(path) as file:
        if (size := file.stat().st_size) > MAX_TEXT_BYTES:
            raise SteerscopeError(
                f"It has {size:,} bytes and the limit is {MAX_TEXT_BYTES:,}. "
                "Only a few thousand words are used, so a sample is enough."
            )
        try:
            text = file.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise SteerscopeError("It is not UTF-8 text. Save it as plain text in UTF-8.") from None
        split_passages([text])
        return text


def installed_passages() -> tuple[list[str], list[str]]:
    """Passages to fit on and passages to hold out, each about two parts prose to one of code."""
    sources = [inspect.getsource(import_module(name)) for name in MODULES]
    prose, code = split_passages(topics.values()), split_passages(sources)
    fit, held_out = (a + spread(b, len(a) // 2) for a, b in zip(prose, code, strict=True))
    return fit, held_out


def split_passages(documents: Iterable[str]) -> tuple[list[str], list[str]]:
    """The first four fifths and the last fifth. A repeated paragraph counts once, so none is in both."""
    paragraphs = dict.fromkeys(part for text in documents for part in re.split(r"\n\s*\n", text))
    text = "\n\n".join(paragraphs)
    passages = re.findall(rf"\S.{{{PASSAGE_CHARACTERS}}}\S{{0,40}}", text, re.DOTALL)
    if len(passages) < MIN_PASSAGES:
        raise SteerscopeError(
            f"The calibration text has {len(text):,} characters, repeated paragraphs aside. "
            "It needs about 5,000, and 40,000 is better."
        )
    cut = len(passages) * 4 // 5
    return passages[:cut], passages[cut:]


def spread(items: list[str], count: int) -> list[str]:
    """At most `count` items, evenly spaced."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]
