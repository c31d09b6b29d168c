"""Results as tables and figures. It only reads them, and pandas and matplotlib are imported on first use."""

from dataclasses import fields
from typing import Any

Result = Any
"""A lens, a trace and the like. They import this package, so it cannot import their types."""


class Plotted:
    """A result that draws its `plot()` in a notebook."""

    def plot(self) -> Any:
        raise NotImplementedError

    def _repr_png_(self) -> Any:
        return self.plot()._repr_png_()


def as_dict(result: Result, *properties: str) -> dict[str, Any]:
    """A dataclass's fields and these properties, with lists for arrays."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: plain(part) for name, part in value.items()}
        return value.tolist() if hasattr(value, "tolist") else value

    names = [*(field.name for field in fields(result)), *properties]
    return {name: plain(getattr(result, name)) for name in names}


def printable(token: str) -> str:
    """With control characters spelt out, so that a token cannot command a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in token)


def quoted(token: str) -> str:
    return f'"{printable(token)}"'
