"""Long work as a generator, so that a server can take turns with it, or drop it."""

from collections.abc import Generator
from typing import TypeVar

Result = TypeVar("Result")

Steps = Generator[int, None, Result]
"""Yields after each bounded piece of work, with about how many tokens it computed, and returns the result."""


def finish(steps: Steps[Result]) -> Result:
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value
