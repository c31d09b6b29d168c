"""A capture as a scatter plot of each layer's first two principal components."""

from collections.abc import Hashable, Sequence

import numpy as np
from matplotlib.axes import Axes

from steerscope.display import Result, style
from steerscope.display.style import BLUE, LIGHT, SERIES, Chart
from steerscope.errors import SteerscopeError

MOST_ROWS, MOST_LAYERS = 1000, 6


def plot_capture(capture: Result, labels: Sequence[Hashable] | None) -> Chart:
    listed = [""] * len(capture.examples) if labels is None else [str(label) for label in labels]
    if len(listed) != len(capture.examples):
        raise SteerscopeError(f"There are {len(capture.examples)} texts but {len(listed)} labels.")
    if len(groups := list(dict.fromkeys(listed))) > len(SERIES):
        raise SteerscopeError(f"There are {len(groups)} distinct labels, and a plot takes {len(SERIES)}.")
    rows = np.flatnonzero(capture.positions != 0)  # position 0 would be the whole first component
    if len(rows) < 3:
        return _plot_lengths(capture)
    rows, layers = _spread(rows, MOST_ROWS), _spread(np.array(capture.layers), MOST_LAYERS)
    row_labels = np.array(listed)[capture.example_of[rows]]
    columns = 2 if len(layers) == 4 else min(len(layers), 3)
    lines = -(-len(layers) // columns)
    with style.chart(max(2.5 * columns, 5.6), 0.9 + 2.4 * lines) as figure:
        note = (
            f"{len(rows):,} of {len(capture):,} rows. The percentage is their share of the layer's variance."
        )
        style.heading(figure, "The first two principal components", note)
        for number, layer in enumerate(layers, 1):
            axes = figure.add_subplot(lines, columns, number)
            (x, y), share = _components(capture[layer][rows])
            dots = [
                axes.scatter(
                    x[row_labels == group],
                    y[row_labels == group],
                    s=20,
                    color=colour,
                    alpha=0.7,
                    linewidths=0,
                )
                for group, colour in zip(groups, [BLUE] if labels is None else SERIES, strict=False)
            ]
            axes.set_title(f"Layer {layer}", fontsize=10)
            axes.set_title(f"{share:.0%}", loc="right", fontsize=9, color=LIGHT.muted)
            _frame(axes)
        if labels is not None:
            figure.legend(dots, map(style.spelt, groups), loc="outside lower left", ncols=3, frameon=False)
    return figure


def _plot_lengths(capture: Result) -> Chart:
    with style.chart(5.6, 3.2) as figure:
        style.heading(figure, "The length of each captured row", "Principal components need three rows.")
        axes = figure.subplots()
        lengths = [np.linalg.norm(capture[layer][:MOST_ROWS], axis=1) for layer in capture.layers]
        axes.plot(capture.layers, lengths, color=BLUE, marker="o")
        axes.set(xlabel="Layer", ylim=(0, None), xticks=capture.layers[:: -(-len(capture.layers) // 16)])
    return figure


def _spread(items: np.ndarray, most: int) -> np.ndarray:
    return items[np.linspace(0, len(items) - 1, min(len(items), most)).round().astype(int)]


def _components(rows: np.ndarray) -> tuple[np.ndarray, float]:
    centred = rows - rows.mean(axis=0, dtype=np.float64)
    variances, vectors = np.linalg.eigh(centred @ centred.T)
    largest = variances[:-3:-1].clip(min=0)
    return (vectors[:, :-3:-1] * np.sqrt(largest)).T, largest.sum() / (variances.sum() or 1)


def _frame(axes: Axes) -> None:
    axes.set(xticks=[], yticks=[], facecolor=style.WARM(0.0))
    axes.margins(0.1)
    style.bare(axes)
