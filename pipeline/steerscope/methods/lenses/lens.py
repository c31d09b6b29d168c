"""Every level's guess at the next token, and how it is drawn in a notebook and in a terminal."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.table import Table
from rich.text import Text

from steerscope.core.vectors import Floats

_SHOWN = 5
_FINAL, _OTHER = (13, 116, 144), (176, 176, 184)


@dataclass(frozen=True, eq=False, repr=False)
class Lens:
    """Level 0 is the embedding and level k + 1 is layer k. The last level is the model's real output."""

    ids: NDArray[np.int32]
    """[L + 1, top], likeliest first."""
    probs: Floats
    tokens: list[list[str]]
    """The text of each id."""
    prompt_ids: list[int]
    position: int
    tuned: bool

    @property
    def decision_layer(self) -> int:
        """The shallowest layer whose top token is the final one; -1 is the embedding."""
        return int(self._agrees.argmax()) - 1

    @property
    def settled_layer(self) -> int:
        """The layer from which the top token stays the final one; -1 is the embedding."""
        return int(np.flatnonzero(~self._agrees).max(initial=-1))

    @property
    def summary(self) -> str:
        return (
            f"Next token {_quoted(self.tokens[-1][0])} ({self.probs[-1, 0]:.0%}): first on top at "
            f"{_name(self.decision_layer)}, settled from {_name(self.settled_layer)}"
            f" ({'tuned' if self.tuned else 'raw'} lens)."
        )

    def to_dict(self) -> dict[str, Any]:
        names = ("tokens", "prompt_ids", "position", "tuned", "decision_layer", "settled_layer")
        return {"ids": self.ids.tolist(), "probs": self.probs.tolist()} | {n: getattr(self, n) for n in names}

    def __repr__(self) -> str:
        rungs = (
            f"{name:>9}  " + "  ".join(f"{cell.text:<22}" for cell in cells) for name, cells in self._rungs()
        )
        return "\n".join([*(rung.rstrip() for rung in rungs), self.summary])

    def __rich__(self) -> Table:
        table = Table(box=None, show_header=False, caption=Text(self.summary), caption_justify="left")
        table.add_column(style="dim", justify="right", no_wrap=True, min_width=9)
        for _ in range(min(_SHOWN, self.ids.shape[1])):
            table.add_column(no_wrap=True, max_width=22)
        for name, cells in self._rungs():
            table.add_row(name, *(Text(cell.text, f"{cell.ink} on {cell.paper}") for cell in cells))
        return table

    def _repr_html_(self) -> str:
        def draw(cell: _Cell) -> str:
            style = (
                f"color:{cell.ink};background:{cell.paper};text-align:left;white-space:pre;padding:1px 8px"
            )
            return f'<td style="{style}">{escape(cell.text)}</td>'

        rows = "".join(
            f'<tr><th scope="row" style="text-align:right;font-weight:normal;padding:1px 8px">{name}</th>'
            f"{''.join(map(draw, cells))}</tr>"
            for name, cells in self._rungs()
        )
        caption = f'<caption style="text-align:left;padding:6px 0">{escape(self.summary)}</caption>'
        no_maths = "tex2jax_ignore mathjax_ignore"
        return f'<table class="{no_maths}" style="font:13px monospace">{caption}{rows}</table>'

    @property
    def _agrees(self) -> NDArray[np.bool_]:
        return self.ids[:, 0] == self.ids[-1, 0]

    def _rungs(self) -> list[tuple[str, list["_Cell"]]]:
        rungs = []
        for level, (ids, probs, tokens) in enumerate(zip(self.ids, self.probs, self.tokens, strict=True)):
            guesses = zip(tokens[:_SHOWN], probs, ids == self.ids[-1, 0], strict=False)
            rungs.append(
                (f"layer {level - 1}" if level else "embedding", [_Cell(*guess) for guess in guesses])
            )
        return rungs


@dataclass(frozen=True)
class _Cell:
    """Darker for a likelier token, and in colour for the one that the model ends on."""

    token: str
    probability: float
    is_final: bool

    @property
    def text(self) -> str:
        return f"{self.probability:4.0%} {_quoted(self.token)}"

    @property
    def paper(self) -> str:
        return "#" + "".join(f"{round(255 - (255 - full) * self._depth):02x}" for full in self._colour)

    @property
    def ink(self) -> str:
        return "#ffffff" if self.is_final and self._depth > 0.8 else "#111111"

    @property
    def _colour(self) -> tuple[int, int, int]:
        return _FINAL if self.is_final else _OTHER

    @property
    def _depth(self) -> float:
        return max(float(self.probability) ** 0.5, 0.25 if self.is_final else 0)


def _quoted(token: str) -> str:
    """With control characters spelt out, so that a token cannot command a terminal."""
    return '"' + "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in token) + '"'


def _name(layer: int) -> str:
    return f"layer {layer}" if layer >= 0 else "the embedding"
