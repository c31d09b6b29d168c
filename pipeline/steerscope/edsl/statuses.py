"""How far the answer that EDSL gives can be trusted, judged from what the model wrote."""

import json
import re
from contextlib import suppress
from typing import Any, Literal

from steerscope.edsl.numbers import has_digits, is_only_a_number, numbers_in, read_number

Status = Literal["exact", "repaired", "cut_off", "malformed", "failed"]
"""The reply was the answer; one was found in it ("not Risky" gives Risky); the length limit may have cut the
answer short; none was found; no reply came."""

_DECORATION = " \t\"'`*.!“”"


def status_of(question: Any, value: Any, text: str | None, cut_off: bool = False) -> Status:
    reply = text or ""
    if value is None or is_misread(question, value, reply):
        return "malformed"
    if cut_off and _could_go_on(question, value, reply):
        return "cut_off"
    is_exact = reply.strip() == str(value).strip() or _first_line_is(question, value, reply)
    return "exact" if is_exact else "repaired"


def is_misread(question: Any, value: Any, reply: str) -> bool:
    """Whether EDSL's repair gave a number that the model did not write, such as 5 for "-5" or 1 for "10"."""
    if question.question_type == "numerical":
        return has_digits(reply) and value != read_number(reply)
    given = numbers_in(str(value))
    if isinstance(value, list | dict):  # EDSL may fill in numbers here, such as a budget's remainder
        written = numbers_in(reply)
        return any(-number in written for number in given - written)
    if _is_by_code(question) or getattr(question, "probabilistic_response", None):
        return False
    label = (getattr(question, "option_labels", None) or {}).get(value, "")
    written = numbers_in(_first_line(reply))
    return bool(given and written) and written.isdisjoint(given | numbers_in(str(label)))


def _first_line_is(question: Any, value: Any, reply: str) -> bool:
    line = _first_line(reply)  # EDSL takes later lines as a comment
    with suppress(ValueError):
        if json.loads(line) == value:
            return True
    if question.question_type == "numerical":
        return is_only_a_number(line)
    is_code = _is_by_code(question) and re.fullmatch(r"\d+|[a-z]", _plain(line))
    return bool(is_code) or _plain(line) == _plain(value)


def _could_go_on(question: Any, value: Any, reply: str) -> bool:
    """Whether more tokens could have changed the answer, and not only the comment after it."""
    if question.question_type in ("free_text", "markdown"):
        return True
    line, line_ended = _first_line(reply), "\n" in reply.lstrip()
    options = getattr(question, "question_options", None)
    if options and not isinstance(value, list | dict):  # one choice, but "1" may be the start of "10"
        names = map(_plain, range(len(options) + 1) if _is_by_code(question) else options)
        longer = any(name != _plain(line) and name.startswith(_plain(line)) for name in names)
        return not line_ended and (longer or not _first_line_is(question, value, reply))
    if question.question_type == "numerical":
        return not (line_ended and has_digits(line))
    return not (line_ended and _first_line_is(question, value, reply))


def _is_by_code(question: Any) -> bool:
    enumeration = getattr(question, "enumeration", None)
    return bool(getattr(question, "use_code", False) or getattr(enumeration, "is_enumerated", False))


def _first_line(reply: str) -> str:
    return reply.strip().partition("\n")[0].strip()


def _plain(value: Any) -> str:
    return str(value).strip(_DECORATION).casefold()
