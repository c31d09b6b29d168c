"""Ends a reply's exact loops, and leaves every other choice to the model.

A loop is a stretch of tokens that follows itself, back to back. Counting, lists and code repeat phrases too,
but with something new in between, so the guard leaves them alone.
"""

import numpy as np

LONGEST_PERIOD = 64
# In tokens, with the first time round. A table's rule or a row of zeros is shorter.
SHORTEST_LOOP = 32
_PERIODS = np.arange(1, LONGEST_PERIOD + 1)

REPEAT_LIMITS = np.maximum(_PERIODS, SHORTEST_LOOP - _PERIODS)
"""For each period from 1 on, how many tokens in a row may equal the token that far back."""


class LoopGuard:
    """One reply's history. web/src/engine/loop-guard.ts keeps the same two arrays."""

    def __init__(self) -> None:
        self._recent = np.full(LONGEST_PERIOD, -1)  # newest first
        self._repeats = np.zeros(LONGEST_PERIOD, np.int64)

    def record(self, token: int) -> None:
        self._repeats = np.where(self._recent == token, self._repeats + 1, 0)
        self._recent = np.concatenate([[token], self._recent[:-1]])

    @property
    def banned(self) -> set[int]:
        """The tokens that would take a loop further."""
        return set(self._recent[self._repeats >= REPEAT_LIMITS].tolist())
