"""Readings as highlighted text, once for each reader."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import Colormap, Normalize
from matplotlib.ticker import MaxNLocator

from steerscope.display import Result, style
from steerscope.display.style import DIVERGING, LIGHT, TOKEN_FONT, WARM, Chart

MOST_TOKENS, MOST_READERS = 500, 6
_LETTERS, _MOST_LINES = 88, 40
_LINE, _GAP, _MARGIN, _BAR = 0.25, 0.5, 0.15, 1.7  # inches


def plot_readings(readings: Result) -> Chart:
    texts = [style.spelt(token) for token in readings.tokens[-MOST_TOKENS:]]
    places = _wrap(texts)
    lines, names = places[-1][1] + 1, list(readings.values)[:MOST_READERS]
    width, panel = _LETTERS * style.LETTER_INCHES + 2 * _MARGIN, _GAP + _LINE * lines
    height = (
        panel * len(names)
        + _MARGIN
        + 0.2 * (cut := len(texts) < len(readings) or len(names) < len(readings.values))
    )
    with style.chart(width, height) as figure:
        figure.set_layout_engine("none")  # a token's box must be as wide as its letters

        def add_axes(left: float, top: float, across: float, down: float) -> Axes:
            return figure.add_axes((left / width, 1 - (top + down) / height, across / width, down / height))

        for index, name in enumerate(names):
            values = readings[name]
            colours, scale = _scale(values)
            axes = add_axes(_MARGIN, index * panel + _GAP, width - 2 * _MARGIN, _LINE * lines)
            axes.set_title(style.spelt(name, 48))
            shades = colours(scale(values))
            if not 0 <= scale(values[0], clip=False) <= 1:
                shades[0] = style.GREY(0.6)
            _draw_text(axes, texts, places, shades[-len(texts) :])
            legend = add_axes(width - _BAR - 2 * _MARGIN, index * panel + _GAP - 0.29, _BAR, 0.07)
            style.colour_bar(axes, colours, scale, cax=legend, orientation="horizontal", ticks=MaxNLocator(4))
            legend.tick_params(labelsize=8, pad=2)
        if cut:
            note = f"The last {len(texts)} of {len(readings)} tokens, and the first {len(names)} readers."
            figure.text(_MARGIN / width, 0.1 / height, note, color=LIGHT.muted, fontsize=9)
    return figure


def _wrap(texts: Sequence[str]) -> list[tuple[int, int]]:
    """Each token's column and line."""
    keeps_lines = sum(text.endswith("↵") for text in texts) < _MOST_LINES
    places, column, line = [], 0, 0
    for text in texts:
        if column + len(text) >= _LETTERS:
            column, line = 0, line + 1
        places.append((column, line))
        column = _LETTERS if keeps_lines and text.endswith("↵") else column + len(text)
    return places


def _scale(values: np.ndarray) -> tuple[Colormap, Normalize]:
    """Position 0 does not set the scale, because its residual dwarfs the rest."""
    usual = values[1:] if len(values) > 1 else values
    reach = float(np.abs(usual).max()) or 1.0
    if usual.min() < 0:
        return DIVERGING, Normalize(-reach, reach, clip=True)
    return WARM, Normalize(0, max(reach, 1), clip=True)


def _draw_text(
    axes: Axes, texts: Sequence[str], places: Sequence[tuple[int, int]], colours: np.ndarray
) -> None:
    boxes = []
    # Two boxes share the space between their words.
    shifts = [0.5 * text.startswith(" ") for text in (*texts, " ")]
    for index, (text, (column, line), colour) in enumerate(zip(texts, places, colours, strict=True)):
        left, right = column + shifts[index], column + len(text) + shifts[index + 1]
        top, bottom = line + 0.06, line + 0.94
        boxes.append([(left, top), (right, top), (right, bottom), (left, bottom)])
        ink = style.ink_on(colour)
        axes.text(
            column + len(text) / 2, line + 0.66, text, color=ink, ha="center", va="baseline", **TOKEN_FONT
        )
    axes.add_collection(PolyCollection(boxes, facecolors=colours, edgecolors=LIGHT.paper, linewidths=0.5))
    axes.set(xlim=(0, _LETTERS), ylim=(places[-1][1] + 1, 0))
    axes.set_axis_off()
