"""Finds the token of a recording whose ladder is best worth reading."""

import numpy as np

from steerscope.site.manifest import Lens, Recording

RELIABLE_FROM = 0.5
# The first lines of a reply are in view without scrolling.
EARLY_TOKENS = 16
# A ladder with more different words than this reads as noise.
MOST_WORDS = 6


def best_position(recording: Recording, lens: Lens, beside: Recording | None = None) -> int:
    """The page shows the same step of the reply `beside` it, so that ladder counts too."""

    def merit(position: int) -> tuple[bool, bool, float]:
        other = ladder_merit(beside, lens, position) if beside and position < len(beside.ids) else 0.0
        own = ladder_merit(recording, lens, position)
        return position not in recording.template, own > 0 and position < EARLY_TOKENS, own + other / 2

    return max(range(len(recording.ids)), key=merit)


def ladder_merit(recording: Recording, lens: Lens, position: int) -> float:
    """From 0 to 1. Best is a whole word, reached by way of a few other words that each hold for a while."""
    ids = top_ids(recording)[position]
    if not _is_word(recording.labels[ids[-1]]):
        return 0.0
    tops = [recording.labels[i] for i, r in zip(ids, lens.reliability, strict=True) if r >= RELIABLE_FROM]
    held = [top for top in tops if _is_word(top) and tops.count(top) > 1]
    return len(held) / max(len(tops), 1) * min(len(set(held)), MOST_WORDS) / MOST_WORDS


def top_ids(recording: Recording) -> list[list[int]]:
    """[positions, levels]"""
    return np.reshape(recording.lens.ids[:: recording.lens.guesses], (len(recording.ids), -1)).tolist()


def _is_word(label: str) -> bool:
    return label.startswith(" ") and label[1:].isalpha() and len(label) > 4
