"""Pairs a reply's text with OpenAI's logprob entries, so that the entries of each chunk spell its text.

The decode loop holds back text that may begin a stop string, or that is part of a character. Here such a
token waits whole, with its entry. A token that a stop string cuts spells only what precedes the stop, and a
special token spells nothing.
"""

import codecs
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from steerscope.api import Model
from steerscope.core import Step

LEAST_LOGPROB = -9999.0  # OpenAI's stand-in for minus infinity

Entry = dict[str, Any]


@dataclass
class _Run:
    """Tokens that together spell whole characters."""

    steps: list[Step] = field(default_factory=list)
    text: str = ""


class LogprobAligner:
    """For one choice."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._decoder = codecs.getincrementaldecoder("utf-8")("ignore")
        self._unfinished = _Run()
        self._runs: deque[_Run] = deque()
        self._text = ""  # released by the decode loop, and not yet returned

    def push(self, step: Step) -> tuple[str, list[Entry]]:
        self._text += step.text
        if step.token not in self._model.end_ids:
            self._unfinished.steps.append(step)
            self._unfinished.text += self._decoder.decode(self._spelling(step.token))
        inside_character = bool(self._decoder.getstate()[0])
        if step.finish or not inside_character:
            self._runs.append(self._unfinished)
            self._unfinished = _Run()
        text, entries = "", list[Entry]()
        while self._runs and self._text.startswith(self._runs[0].text):
            run = self._runs.popleft()
            self._text = self._text.removeprefix(run.text)
            text += run.text
            entries += map(self._chosen, run.steps)
        if step.finish and self._text:  # the stop string began inside a token
            text += self._text
            entries += self._cut(self._runs[0].steps, self._text)
        return text, entries

    def _cut(self, steps: Sequence[Step], text: str) -> Iterator[Entry]:
        """The entries of a run, as far as they spell `text`."""
        spelt = b"".join(self._spelling(step.token) for step in steps)
        left = next(end for end in range(len(spelt)) if spelt[:end].decode(errors="ignore") == text)
        for step in steps:
            if left > 0:
                yield self._chosen(step, left)
            left -= len(self._spelling(step.token))

    def _chosen(self, step: Step, most_bytes: int | None = None) -> Entry:
        assert step.logprob is not None
        entry, shown = self._entry(step.token, step.logprob), self._spelling(step.token)[:most_bytes]
        if len(shown) < len(entry["bytes"]):
            entry |= {"token": shown.decode(errors="replace"), "bytes": list(shown)}
        return entry | {"top_logprobs": [self._entry(*top) for top in step.top_logprobs]}

    def _entry(self, token: int, logprob: float) -> Entry:
        spelling = list(self._model.token_bytes(token))
        return {"token": self._model.label(token), "logprob": max(logprob, LEAST_LOGPROB), "bytes": spelling}

    def _spelling(self, token: int) -> bytes:
        return b"" if token in self._model.vocabulary.special_ids else self._model.token_bytes(token)
