"""Numbers in a reply. EDSL takes the first run of digits, and so reads "−5" as 5 and "1/2" as 1."""

import math
import re

_MARKUP = re.compile(r"[*_`\\$€£¥]")
_DASH = re.compile("[\u2010-\u2015\u2212\ufe63\uff0d]")
_MINUS_WORD = re.compile(r"\b(?:minus|negative) +(?=[\d.])", re.IGNORECASE)
_NUMBER = re.compile(
    r"(?:(?<![\w.-])[-+])?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)(?:[eE][-+]?\d+)?"
)
_SCALE = re.compile(r"(?<=\d) +out of \d+", re.IGNORECASE)
# A dash that may be a bullet or a minus, and words that change the number before them.
_DOUBT_BEFORE = re.compile(r"[-±][ (]*$")
_DOUBT_AFTER = re.compile(
    r" ?((k|m|b|bn)\b|hundred|thousand|dozen|[mb]illion|trillion|and a |below zero)", re.IGNORECASE
)


def numbers_in(text: str) -> set[float]:
    return {float(match[0].replace(",", "")) for match in _NUMBER.finditer(_plain(text))}


def read_number(reply: str) -> int | float | None:
    """The one number on the first line that has any. None if there are several, or its value is in doubt."""
    line = _SCALE.sub("", _plain(next(filter(has_digits, reply.split("\n")), "")))
    if not (match := _NUMBER.search(line)):
        return None
    before, written, after = line[: match.start()], match[0].replace(",", ""), line[match.end() :]
    if has_digits(before + after) or _DOUBT_BEFORE.search(before) or _DOUBT_AFTER.match(after):
        return None
    if not math.isfinite(number := float(written)):
        return None
    return int(written) if written.lstrip("+-").isdecimal() else number


def is_only_a_number(line: str) -> bool:
    return bool(_NUMBER.fullmatch(_plain(line).strip(" \t\"'“”").rstrip(".!")))


def has_digits(text: str) -> bool:
    """Fractions and exponents, such as ½ and ², count."""
    return any(character.isnumeric() and not character.isalpha() for character in text)


def _plain(text: str) -> str:
    # Between digits, an asterisk is a product.
    unmarked = _MARKUP.sub("", re.sub(r"(?<=\d)\*+(?=\d)", " ", text))
    return _MINUS_WORD.sub("-", _DASH.sub("-", unmarked))
