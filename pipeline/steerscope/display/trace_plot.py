"""A trace as a heat map, with a row for each token."""

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from steerscope.display import Result, style
from steerscope.display.style import DIVERGING, LIGHT, TOKEN_FONT, Chart, token_label

_CONTEXT_TOKENS = 8
_MOST_LABELS = 80
_POINTS = {"residual": "the residual", "attention": "the attention output", "mlp": "the MLP output"}


def plot_trace(trace: Result) -> Chart:
    pairs = list(zip(trace.tokens, trace.clean_tokens, strict=True))
    changed = [corrupt != clean for corrupt, clean in pairs]
    # Patching does nothing before the prompts differ, and a chat template is mostly that.
    start = max(int(np.argmax(changed)) - _CONTEXT_TOKENS, 0)
    effects = trace.effects[:, start:].T
    reach = max(float(np.abs(effects - trace.corrupt).max()), 1e-6)
    scale = Normalize(trace.corrupt - reach, trace.corrupt + reach)
    score = f"Log-probability of {token_label(trace.answer)}"
    if trace.rival is not None:
        score = f"Logit of {token_label(trace.answer)} less {token_label(trace.rival)}"
    note = f"{score}: {trace.corrupt:.2f} on the corrupt prompt and {trace.clean:.2f} on the clean one."
    with style.chart(7.6, 1.4 + 0.25 * min(max(len(effects), 6), _MOST_LABELS)) as figure:
        style.heading(figure, f"Patching {_POINTS[trace.point]}, one layer and token at a time", note)
        axes = figure.subplots()
        labelled = len(effects) <= _MOST_LABELS
        edges = np.arange(len(trace.layers) + 1) - 0.5, np.arange(start, len(pairs) + 1) - 0.5
        lines = LIGHT.paper if labelled else "none"
        axes.pcolormesh(*edges, effects, cmap=DIVERGING, norm=scale, edgecolors=lines, linewidth=0.6)
        axes.invert_yaxis()
        columns = range(0, len(trace.layers), -(-len(trace.layers) // 16))
        axes.set_xticks(columns, [str(trace.layers[column]) for column in columns])
        axes.set_xlabel("Layer", color=LIGHT.muted, fontsize=9)
        style.bare(axes)
        if labelled:
            labels = [" → ".join(map(token_label, dict.fromkeys(pair))) for pair in pairs[start:]]
            axes.set_yticks(range(start, len(pairs)), labels, **TOKEN_FONT)
            for label, differs in zip(axes.get_yticklabels(), changed[start:], strict=True):
                label.set(color=LIGHT.accent if differs else LIGHT.ink, weight="bold" if differs else None)
        else:
            axes.set_ylabel("Position", color=LIGHT.muted, fontsize=9)
        bar = style.colour_bar(axes, DIVERGING, scale, aspect=max(len(effects), 14), ticks=MaxNLocator(5))
        bar.ax.set_ylim(min(effects.min(), trace.corrupt), max(effects.max(), trace.corrupt + 1e-6))
    return figure
