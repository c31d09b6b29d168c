"""The lens at one position as a table, for plain text, a terminal and a notebook."""

from dataclasses import dataclass
from html import escape

from rich.table import Table
from rich.text import Text

from steerscope.display import Result, quoted
from steerscope.display.guesses import captions, depths

_SHOWN = 5
_FINAL, _OTHER = (13, 116, 144), (176, 176, 184)


def as_text(lens: Result) -> str:
    rungs = (
        f"{name:>9}  " + "  ".join(f"{text:<22}" for text in (*(cell.text for cell in cells), *tracked))
        for name, cells, tracked in _rungs(lens)
    )
    return "\n".join([*(rung.rstrip() for rung in rungs), lens.summary])


def as_rich(lens: Result) -> Table:
    table = Table(box=None, show_header=False, caption=Text(lens.summary), caption_justify="left")
    table.add_column(style="dim", justify="right", no_wrap=True, min_width=9)
    for _ in range(min(_SHOWN, lens.ids.shape[1])):
        table.add_column(no_wrap=True, max_width=22)
    for name, cells, tracked in _rungs(lens):
        guesses = (Text(cell.text, f"{cell.ink} on {cell.paper}") for cell in cells)
        table.add_row(name, *guesses, *map(Text, tracked))
    return table


def as_html(lens: Result) -> str:
    def draw(text: str, colours: str = "") -> str:
        return f'<td style="{colours}text-align:left;white-space:pre;padding:1px 8px">{escape(text)}</td>'

    rows = "".join(
        f'<tr><th scope="row" style="text-align:right;font-weight:normal;padding:1px 8px">{name}</th>'
        + "".join(draw(cell.text, f"color:{cell.ink};background:{cell.paper};") for cell in cells)
        + "".join(map(draw, tracked))
        + "</tr>"
        for name, cells, tracked in _rungs(lens)
    )
    caption = f'<caption style="text-align:left;padding:6px 0">{escape(lens.summary)}</caption>'
    no_maths = "tex2jax_ignore mathjax_ignore"
    return f'<table class="{no_maths}" style="font:13px monospace">{caption}{rows}</table>'


def _rungs(lens: Result) -> list[tuple[str, list["_Cell"], list[str]]]:
    """Each level's name, top guesses and tracked tokens."""
    rungs, shades = [], depths(lens)
    numbers = captions(lens, lens.probs[:, :_SHOWN], lens.scores[:, :_SHOWN])
    tracked_numbers = captions(lens, lens.tracked_probs, lens.tracked_scores)
    for level, tokens in enumerate(lens.tokens):
        guesses = zip(tokens, numbers[level], shades[level], lens.ids[level] == lens.ids[-1, 0], strict=False)
        tracked = zip(lens.tracked, lens.tracked_ranks[level], tracked_numbers[level], strict=True)
        rungs.append(
            (
                f"layer {level - 1}" if level else "embedding",
                [_Cell(*guess) for guess in guesses],
                [f"{quoted(token)} #{rank} {number}" for token, rank, number in tracked],
            )
        )
    return rungs


@dataclass(frozen=True)
class _Cell:
    """Darker for a stronger guess, and in colour for the one that the model ends on."""

    token: str
    number: str
    shade: float
    is_final: bool

    @property
    def text(self) -> str:
        return f"{self.number:>4} {quoted(self.token)}"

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
        return max(float(self.shade) ** 0.5, 0.25 if self.is_final else 0)
