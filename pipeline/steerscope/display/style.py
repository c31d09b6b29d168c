"""What all figures share: colours, type, and tokens that are drawn as text whatever they hold."""

import io
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font

from steerscope.display import printable

DPI = 160
TOKEN_POINTS = 8.5
LETTER_INCHES = 0.602 * TOKEN_POINTS / 72
TOKEN_FONT: dict[str, Any] = {"family": "monospace", "fontsize": TOKEN_POINTS}


@dataclass(frozen=True)
class Theme:
    paper: str
    ink: str
    muted: str
    rule: str
    accent: str


LIGHT = Theme(paper="#ffffff", ink="#1d2230", muted="#626673", rule="#d8d3c9", accent="#c8401e")
DARK = Theme(paper="#14161c", ink="#ebe8e1", muted="#a0a3ad", rule="#3d424f", accent="#ff9270")
BLUE = "#35507a"
SERIES = (LIGHT.accent, BLUE, "#2a8a78", "#c99212", "#8a4f9e", LIGHT.muted)

_NOTHING = "#f7f5f1"
WARM = LinearSegmentedColormap.from_list("warm", [_NOTHING, "#f5b397", LIGHT.accent])
GREY = LinearSegmentedColormap.from_list("grey", [_NOTHING, "#bfc1c7"])
DIVERGING = LinearSegmentedColormap.from_list(
    "diverging", [BLUE, "#a9bbd8", _NOTHING, "#f5b397", LIGHT.accent], N=255
)


class Chart(Figure):
    """A figure that keeps its style when it is saved later, and shows in a notebook without pyplot."""

    theme = LIGHT

    def draw(self, renderer: Any) -> None:
        with styled(self.theme):  # ticks are made as late as this
            super().draw(renderer)

    def savefig(self, fname: Any, **options: Any) -> None:
        with styled(self.theme):
            super().savefig(fname, **{"dpi": DPI, **options})

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue(), {"width": round(96 * self.get_figwidth())}


@contextmanager
def chart(width: float, height: float, theme: Theme = LIGHT) -> Iterator[Chart]:
    """A new figure of this many inches. What is added to it inside the block takes the theme."""
    with styled(theme):
        figure = Chart(figsize=(width, height), layout="constrained")
        figure.theme = theme
        yield figure


def styled(theme: Theme) -> AbstractContextManager[None]:
    settings: Any = {
        "figure.facecolor": theme.paper,
        "axes.facecolor": theme.paper,
        "axes.edgecolor": theme.muted,
        "axes.labelcolor": theme.ink,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlelocation": "left",
        "axes.titlesize": 11,
        "font.size": 10.5,
        "lines.markersize": 4,
        "lines.linewidth": 1.6,
        "text.color": theme.ink,
        "text.parse_math": False,
        "text.usetex": False,
        "xtick.color": theme.muted,
        "ytick.color": theme.muted,
        "svg.hashsalt": "steerscope",
    }
    return matplotlib.rc_context(settings)


def heading(figure: Chart, title: str, note: str) -> None:
    """A title and quieter lines, in a strip that the layout leaves free."""
    width, height = figure.get_size_inches()
    figure.text(0.12 / width, 1 - 0.14 / height, title, fontsize=12.5, va="top")
    figure.text(0.12 / width, 1 - 0.4 / height, note, fontsize=9, color=LIGHT.muted, va="top")
    strip = 0.62 + 0.15 * note.count("\n")
    figure.set_layout_engine("constrained", rect=(0, 0, 1, 1 - strip / height), w_pad=0.1, h_pad=0.08)


def bare(axes: Axes) -> None:
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelsize=9)


def colour_bar(axes: Axes, colours: Any, scale: Normalize, **options: Any) -> Colorbar:
    bar = axes.figure.colorbar(ScalarMappable(scale, colours), ax=axes, pad=0.02, **options)
    bar.ax.spines[:].set_visible(False)
    bar.ax.tick_params(length=0, labelsize=9)
    return bar


def ink_on(paper: Any) -> str:
    return "#ffffff" if 0.3 * paper[0] + 0.59 * paper[1] + 0.11 * paper[2] < 0.52 else LIGHT.ink


def spelt(text: str, longest: int = 24) -> str:
    """With the code of each letter that the monospace font lacks, which would be drawn as an empty box."""
    font = get_font(findfont(FontProperties(family=["monospace"])))
    letters = printable(text.replace("\n", "↵"))
    text = "".join(letter if font.get_char_index(ord(letter)) else ascii(letter)[1:-1] for letter in letters)
    return text if len(text) <= longest else text[: longest - 1] + "…"


def token_label(token: str, longest: int = 24) -> str:
    """As on the page, a dot stands for a leading space."""
    word = token.lstrip(" ")
    return spelt(("·" if word else "␣") * (len(token) - len(word)) + word, longest)
