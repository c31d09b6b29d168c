"""Finds the token of a recording whose ladder is best worth reading."""

from steerscope.methods.lenses.quality import FADED_BELOW
from steerscope.site.manifest import Lens, Recording

# The first lines of a reply are in view without scrolling.
EARLY_TOKENS = 16
# More different words than this make a ladder no better.
MOST_WORDS = 6
ECHO_TOKENS = 3
LONG_WORD = 6


def best_position(recording: Recording, lens: Lens, beside: Recording | None = None) -> int:
    """The page shows the same step of the reply `beside` it, so that ladder counts too."""

    def merit(position: int) -> tuple[bool, bool, float]:
        other = ladder_merit(beside, lens, position) if beside and position < len(beside.ids) else 0.0
        own = ladder_merit(recording, lens, position)
        return position not in recording.template, own > 0 and position < EARLY_TOKENS, own + other / 2

    return max(range(len(recording.ids)), key=merit)


def ladder_merit(recording: Recording, lens: Lens, position: int) -> float:
    """From 0 to 1. Best is a long word, reached by way of several others and few fragments."""
    labels = recording.labels
    ids = top_ids(recording, position)
    tops = [labels[i] for i, share in zip(ids, lens.reliability, strict=True) if share >= FADED_BELOW]
    if not tops or not _is_word(tops[-1]):
        return 0.0
    # Middle layers often echo the last few tokens, which tells a reader nothing.
    echoes = {labels[i] for i in recording.ids[max(position - ECHO_TOKENS, 0) : position]}
    words = [top for top in tops if _is_word(top) and top not in echoes]
    merit = (len(words) / len(tops)) ** 2 * min(len(set(words)), MOST_WORDS) / MOST_WORDS
    # Short words are mostly grammar, such as "with", which the layers below do not lead up to.
    return merit if len(tops[-1].strip()) >= LONG_WORD else merit / 2


def top_ids(recording: Recording, position: int) -> list[int]:
    """Each level's top token."""
    lens, size = recording.lens, len(recording.lens.ids) // len(recording.ids)
    return lens.ids[position * size : (position + 1) * size : lens.guesses]


def _is_word(label: str) -> bool:
    return label.startswith(" ") and label[1:].isalpha() and len(label) > 4
