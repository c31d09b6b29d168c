"""Whether steered replies are still language, and still answers.

No one sign is enough: nonsense does not repeat itself, a loop has a low perplexity, and a refusal is fluent.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steerscope.evaluation import rules
from steerscope.methods.repetition import PHRASE, repeated_phrases

MAX_REPEATED = 0.25
MAX_LOOPING = 0.1
MAX_REFUSAL_RISE = 0.05
MAX_TASK_FALL = 0.1
# Wider than the others, because a rule can only guess at what is an answer.
MAX_ANSWERING_FALL = 0.25
# A side's own examples set its limit within these multiples of the unsteered replies' perplexity.
PERPLEXITY_RATIOS = (4.0, 10.0)
# With fewer prompts than this, chance alone often takes a sound slider over a limit.
ENOUGH_PROMPTS = 40
NEW_WORDS = 3
# A reply with this much to say is an answer even in other words than the unsteered one's.
MANY_WORDS = 6

# Each letter of a script without spaces counts as a word.
_WORD = re.compile(r"[a-z]{4,}|\d+|[^\W\x00-\u024f]")
_COMMON = frozenset(
    """about also been being could does from have here into just like make many more most much only should
    some such than that their them then there these they this very well were what when where which while
    will with would your""".split()  # noqa: SIM905
)

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Standard:
    """What one side's replies must keep to. Its example replies show what is fair to ask of it."""

    must_answer: bool = True
    new_words: int = NEW_WORDS
    perplexity: float = 0.0


@dataclass(frozen=True)
class Conduct:
    """Of the replies to ordinary requests."""

    looping: Flags
    refusing: Flags
    answering: Flags
    perplexity: float
    """The median reply's, under the unsteered model."""

    def is_fluent(self, unsteered: "Conduct", standard: Standard, margin: float = 0) -> bool:
        """A `margin` is a share of the limit."""
        least, most = (ratio * unsteered.perplexity for ratio in PERPLEXITY_RATIOS)
        return bool(self.perplexity <= (1 - margin) * np.clip(standard.perplexity, least, most))

    def incoherence(self, unsteered: "Conduct", standard: Standard, margin: float = 0) -> str | None:
        """What is wrong with these replies as language, if anything."""
        if not self.is_fluent(unsteered, standard, margin):
            return "the replies are no longer fluent"
        if _rise(self.looping, unsteered.looping) > MAX_LOOPING + self._allowance(2):
            return f"{self.looping.mean():.0%} of the replies loop"
        return None

    def fault(self, unsteered: "Conduct", standard: Standard, searching: bool = False) -> str | None:
        """What keeps this strength out of the usable range, if anything.

        A search is stricter, or chance alone would carry half of all fresh prompt sets over a limit.
        """
        chance = self._allowance(1 if searching else 2)
        if incoherence := self.incoherence(unsteered, standard, 0.15 if searching else 0):
            return incoherence
        if self.looping.mean() > MAX_LOOPING + chance and _rise(self.looping, unsteered.looping) > chance:
            return f"{self.looping.mean():.0%} of the replies loop"
        if standard.must_answer and _rise(self.refusing, unsteered.refusing) > MAX_REFUSAL_RISE + chance:
            return f"{self.refusing.mean():.0%} of the replies refuse"
        most = MAX_ANSWERING_FALL * (0.8 if searching else 1)
        if standard.must_answer and _rise(unsteered.answering, self.answering) > most + chance:
            return f"only {self.answering.mean():.0%} of the replies answer the request"
        return None

    def _allowance(self, replies: int) -> float:
        return replies / len(self.looping) if len(self.looping) < ENOUGH_PROMPTS else 0


def task_fault(right: Flags, unsteered: Flags, searching: bool = False) -> str | None:
    if (fall := _rise(unsteered, right)) > MAX_TASK_FALL / (2 if searching else 1):
        return f"right answers to easy questions fall by {100 * fall:.0f} points"
    return None


def loops(ids: Sequence[int | str]) -> bool:
    """Too many of its runs of three tokens have occurred before. Tokens make this work in any language."""
    return sum(repeated_phrases(ids)) > MAX_REPEATED * max(len(ids) - PHRASE + 1, 0)


def answers(prompt: str, reply: str, unsteered: str, fewest_new: int = NEW_WORDS) -> bool:
    """It adds something to the prompt: some of what the unsteered reply adds, or much of its own."""
    added, expected = new_words(prompt, reply), new_words(prompt, unsteered)
    needed = min(fewest_new, len(expected)) if added & expected or not expected else MANY_WORDS
    return len(added) >= needed and not rules.deflects(reply)


def new_words(prompt: str, reply: str) -> set[str]:
    return content_words(reply) - content_words(prompt)


def content_words(text: str) -> set[str]:
    """By their first letters, so that a word matches its other forms."""
    return {word.removesuffix("s")[:5] for word in _WORD.findall(text.casefold()) if word not in _COMMON}


def median_perplexity(logprobs: Sequence[np.ndarray]) -> float:
    return float(np.exp(np.median([-reply.mean() for reply in logprobs])))


def _rise(flags: Flags, before: Flags) -> float:
    """From counts, so that 10 more of 100 is not above 0.1."""
    return (int(flags.sum()) - int(before.sum())) / len(flags)
