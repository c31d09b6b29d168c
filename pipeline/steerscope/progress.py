"""Progress bars on standard error. They are silent until a program asks for them with `shown`."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

T = TypeVar("T")

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_shown = ContextVar("shown", default=False)
_bars: ContextVar[Progress | None] = ContextVar("bars", default=None)


@contextmanager
def shown() -> Iterator[None]:
    token = _shown.set(True)
    try:
        yield
    finally:
        _shown.reset(token)


def say(message: str) -> None:
    """One line of news for a person who is waiting."""
    if _shown.get():
        console.print(message)


@contextmanager
def bar(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances the bar. Bars nest."""
    if not (_shown.get() and console.is_terminal):
        yield lambda _steps: None
        return
    with _live_bars() as bars:
        task = bars.add_task(description, total=total)
        try:
            yield lambda steps: bars.advance(task, steps)
        finally:
            bars.remove_task(task)


def track(items: Collection[T], description: str) -> Iterator[T]:
    with bar(description, len(items)) as advance:
        for item in items:
            yield item
            advance(1)


@contextmanager
def _live_bars() -> Iterator[Progress]:
    if (running := _bars.get()) is not None:
        yield running
        return
    label = TextColumn("{task.description}", markup=False)
    columns = (label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bars:
        _bars.set(bars)
        try:
            yield bars
        finally:
            _bars.set(None)
