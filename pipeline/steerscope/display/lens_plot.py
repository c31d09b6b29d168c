"""A lens as a grid with a token in each cell, and tracked tokens' ranks by layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, StrMethodFormatter

from steerscope.display import Result, style
from steerscope.display.guesses import captions, depths
from steerscope.display.style import GREY, LIGHT, SERIES, TOKEN_FONT, WARM, Chart, token_label
from steerscope.errors import SteerscopeError

MOST_POSITIONS = 32
_GUESSES = 5
_LETTERS = 10
_COLUMN, _ROW = (_LETTERS + 1.5) * style.LETTER_INCHES, 0.2  # inches


def plot_lens(lens: Result, token: str | int | None) -> Chart:
    if token is not None and token not in (*lens.tracked, *lens.tracked_ids):
        raise SteerscopeError(f"{token!r} was not tracked. Pass track=[{token!r}] to model.lens.")
    if isinstance(lens.position, int):
        return _plot_position(lens)
    shown = slice(-MOST_POSITIONS, None)
    inputs = [token_label(lens.prompt_tokens[position], _LETTERS) for position in lens.position[shown]]
    if token is None:
        title = f"Each layer's {'guess at the next' if lens.probabilities else 'top'} token ({lens.title})"
        darker = "likelier" if lens.probabilities else "a higher score"
        note = f"Darker is {darker}, and colour marks the model's final choice."
        texts = [[token_label(level[0], _LETTERS) for level in levels] for levels in lens.tokens[shown]]
        best = lens.ids[shown, :, 0]
        colours = _shades(depths(lens)[shown, :, 0], best == best[:, -1:])
    else:
        index = (lens.tracked if isinstance(token, str) else lens.tracked_ids).index(token)
        title = f"The rank of {token_label(lens.tracked[index])} at each layer ({lens.title})"
        note = "Rank 1 is the layer's top guess."
        ranks = lens.tracked_ranks[shown, :, index]
        texts = [[f"{rank:,}" for rank in levels] for levels in ranks]
        colours = WARM(np.clip(1 - np.log10(ranks) / 3, 0, 1))
    if len(inputs) < len(lens.position):
        note += f" These are the last {len(inputs)} of {len(lens.position)} positions."
    with style.chart(max(1.1 + _COLUMN * len(inputs), 6.4), 1.3 + _ROW * colours.shape[1]) as figure:
        style.heading(figure, title, note)
        axes = figure.subplots()
        _draw_grid(axes, texts, colours)
        axes.set_xticks(np.arange(len(inputs)) + 0.5, inputs, color=LIGHT.ink, weight="bold", **TOKEN_FONT)
        axes.set_xlabel("After this token of the prompt", color=LIGHT.muted, fontsize=9)
    return figure


def _plot_position(lens: Result) -> Chart:
    ids, shades = lens.ids[:, :_GUESSES].T, depths(lens)[:, :_GUESSES].T
    numbers = captions(lens, lens.probs[:, :_GUESSES], lens.scores[:, :_GUESSES])
    texts = [
        [
            f"{token_label(level[place], _LETTERS):<{_LETTERS}}{numbers[k, place]:>5}"
            for k, level in enumerate(lens.tokens)
        ]
        for place in range(len(ids))
    ]
    widths = [1.45 * _COLUMN * len(ids), *[2.8] * bool(lens.tracked)]
    with style.chart(max(0.9 + sum(widths), 6.4), 1.4 + _ROW * len(lens.ids)) as figure:
        what = "guesses at the next token" if lens.probabilities else "top tokens"
        note = "\n".join(style.spelt(line, 120) for line in lens.summary.split("\n"))
        style.heading(figure, f"Each layer's {what} ({lens.title})", note)
        [panels] = figure.subplots(1, len(widths), sharey=True, squeeze=False, width_ratios=widths)
        _draw_grid(panels[0], texts, _shades(shades, ids == ids[0, -1]))
        panels[0].set_xticks(np.arange(len(ids)) + 0.5, ["1st", "2nd", "3rd", "4th", "5th"][: len(ids)])
        if lens.tracked:
            _draw_ranks(panels[1], lens)
    return figure


def _shades(depth: np.ndarray, final: np.ndarray) -> np.ndarray:
    return np.where(final[..., None], WARM(0.2 + 0.8 * depth), GREY(depth))


def _draw_grid(axes: Axes, texts: Sequence[Sequence[str]], colours: np.ndarray) -> None:
    """Both are [columns, levels]. The embedding is at the bottom, as on the page."""
    axes.pcolormesh(colours.swapaxes(0, 1), edgecolors=LIGHT.paper, linewidth=1)
    centred: dict[str, Any] = {"ha": "center", "va": "center_baseline", "in_layout": False, **TOKEN_FONT}
    for column, level in np.ndindex(colours.shape[:2]):
        ink = style.ink_on(colours[column, level])
        axes.text(column + 0.5, level + 0.5, texts[column][level], color=ink, **centred)
    levels = colours.shape[1]
    axes.set_yticks(np.arange(levels) + 0.5, ["emb.", *map(str, range(levels - 1))])
    axes.set_ylabel("Layer", color=LIGHT.muted, fontsize=9)
    style.bare(axes)


def _draw_ranks(axes: Axes, lens: Result) -> None:
    heights = np.arange(len(lens.ids)) + 0.5
    lines = [
        axes.semilogx(ranks, heights, color=SERIES[index % len(SERIES)], marker="o", markersize=3)[0]
        for index, ranks in enumerate(lens.tracked_ranks.T)
    ]
    axes.set_xlim(max(2 * lens.tracked_ranks.max(), 20), 0.7)
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_locator=NullLocator())
    axes.set_xlabel("Rank of each tracked token", color=LIGHT.muted, fontsize=9)
    axes.grid(axis="x", color=LIGHT.rule, linewidth=0.6)
    axes.legend(
        lines,
        map(token_label, lens.tracked),
        prop={"family": "monospace", "size": 9},
        edgecolor="none",
        loc="lower right",
    )
    style.bare(axes)
